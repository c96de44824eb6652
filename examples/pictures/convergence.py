"""
Convergence
===========

The progress of the exact solver, beside that of subgradient descent.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import make_classification

from widemargin import SVC, SubgradientSVC, margins, plot

X, y = make_classification(1500, n_informative=8, flip_y=0.05, random_state=0)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
plot.convergence(SVC(C=10), X, y, ax=left).set_title("SVC")

optimum = margins(SVC(kernel="linear").fit(X, y), X, y).primal_objective
descent = SubgradientSVC(max_epochs=30).fit(X, y)
plot.loss_curve(descent, optimum=optimum, ax=right).set_title("SubgradientSVC")
figure.savefig("convergence.png", dpi=100)
