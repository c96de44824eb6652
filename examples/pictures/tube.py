"""
The tube of a regression
========================

A tube of a given width, beside one that NuSVR finds.
"""

import matplotlib.pyplot as plt
import numpy as np

from widemargin import SVR, NuSVR, plot

random = np.random.default_rng(0)
x = random.uniform(-4, 4, 120)
y = np.sinc(x) + random.normal(0, 0.08, len(x))

figure, axes = plt.subplots(1, 2, figsize=(12, 3.8), sharey=True, layout="constrained")
for ax, model in zip(axes, (SVR(gamma=1, epsilon=0.15), NuSVR(gamma=1, nu=0.4)), strict=True):
    plot.tube(model.fit(x[:, None], y), x, y, ax=ax).set_title(repr(model))
figure.savefig("tube.png", dpi=100)
