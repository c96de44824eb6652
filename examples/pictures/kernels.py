"""
Kernels and gamma
=================

The linear kernel is too stiff for these rows, and too narrow an RBF kernel memorises them.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_moons

from widemargin import SVC, plot

X, y = make_moons(100, noise=0.2, random_state=3)
models = {"Linear": SVC(kernel="linear"), "RBF, gamma = 1": SVC(C=10, gamma=1), "RBF, gamma = 60": SVC(C=10, gamma=60)}

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for ax, (title, model) in zip(axes, models.items(), strict=True):
    plot.boundary(model.fit(X, y), X, y, slacks=False, legend=False, ax=ax)
    ax.set(title=f"{title}: {len(model.support_)} vectors", xticks=[], yticks=[])
figure.savefig("kernels.png", dpi=100)
