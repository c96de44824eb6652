"""
The margin of a linear model
============================

A large C narrows the margin to avoid slack, and a small one widens it.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

from widemargin import SVC, margins, plot

X, y = make_blobs(60, centers=[[-1.6, -0.6], [1.6, 0.6]], random_state=4)

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
for ax, C in zip(axes, (10, 0.05), strict=True):
    model = SVC(kernel="linear", C=C).fit(X, y)
    plot.boundary(model, X, y, legend=ax is axes[-1], ax=ax)
    ax.set(title=f"C = {C}: the margin is {margins(model, X, y).margin_width:.1f} wide", xticks=[], yticks=[])
figure.savefig("margin.png", dpi=100)
