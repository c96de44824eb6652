"""
A curved boundary
=================

C trades a wide margin against slack.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from widemargin import SVC, margins, plot

X, y = make_moons(100, noise=0.25, random_state=3)

figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
for ax, C in zip(axes, (1, 30), strict=True):
    model = SVC(C=C, gamma=1).fit(X, y)
    report = margins(model, X, y)
    print(report)
    plot.boundary(model, X, y, legend=ax is axes[-1], ax=ax)
    ax.set(title=f"C = {C}: margin width {report.margin_width:.2f}, total slack {report.total_slack:.1f}")
    ax.set(xticks=[], yticks=[])
figure.savefig("boundary.png", dpi=100)
