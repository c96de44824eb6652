"""
Find anomalies in a stream
==========================

A machine's normal readings drift over time. A one-class SVM on a sliding window follows that drift, and flags the
readings that do not fit the recent past.
"""

# %%
# The stream
# ----------
# Two sensors move round a ring whose centre wanders. One reading in a hundred is a fault near that centre, where a
# limit on each sensor would never see it.
import matplotlib.pyplot as plt
import numpy as np

import widemargin as wm

rng = np.random.default_rng(0)
count = 6000
angles = rng.uniform(0, 2 * np.pi, count)
is_fault = rng.random(count) < 0.01
radii = np.where(is_fault, 0.2, 1) + rng.normal(0, 0.05, count)
readings = radii[:, None] * np.c_[np.cos(angles), np.sin(angles)] + np.linspace(0, 0.6, count)[:, None]

# %%
# Score, and then refit
# ---------------------
# Score each batch before the model has seen it. With ``warm_start=True``, a refit finds the old support vectors in the
# new window, and starts from them. Give ``gamma`` a number, so that the kernel stays the same.
#
# ``nu`` is the share of the window that may lie outside the boundary. It must be well above the share of faults, or
# the model will learn them as normal.
WINDOW, BATCH = 1000, 100
model = wm.OneClassSVM(nu=0.2, gamma=3, warm_start=True)
scores = np.full(count, np.nan)
for now in range(WINDOW, count, BATCH):
    model.fit(readings[now - WINDOW : now])
    scores[now : now + BATCH] = model.score_samples(readings[now : now + BATCH]) / model.offset_

# %%
# Raise the alarm
# ---------------
# A score of 1 lies on the boundary, and about ``nu`` of the normal readings fall just below it. So put the alarm
# further out.
is_alarm = scores < 0.7
print(f"{(is_alarm & is_fault).sum()} of {is_fault[WINDOW:].sum()} faults were found")
print(f"{(is_alarm & ~is_fault).sum()} alarms were false")

plt.figure(figsize=(9, 3), layout="constrained")
plt.scatter(np.arange(count), scores, s=np.where(is_fault, 20, 2), c=np.where(is_fault, "tab:red", "tab:blue"))
plt.axhline(0.7, color="black", linewidth=1)
plt.gca().set(xlabel="Reading", ylabel="Score, with faults in red")

# %%
# This finds single readings that are unusual. It knows nothing of their order, so a fault that is a wrong *sequence*
# of normal readings needs features that span time, or a forecasting model.
