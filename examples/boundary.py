"""Draw how C trades a wide margin against slack, and save it as boundary.png."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from widemargin import SVC, margins, plot

X, y = make_moons(160, noise=0.2, random_state=3)

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, C in zip(axes, (1, 30), strict=True):
    model = SVC(C=C, gamma=1).fit(X, y)
    report = margins(model, X, y)
    print(report)
    plot.boundary(model, X, y, ax=ax)
    ax.set(title=f"C = {C}: margin width {report.margin_width:.2f}, total slack {report.total_slack:.1f}")
    ax.set(xticks=[], yticks=[])
axes[0].get_legend().remove()
figure.savefig("boundary.png", dpi=100)
