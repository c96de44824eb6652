"""
A search's scores
=================

The scores of C and gamma in a cross-validation.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import StandardScaler

from widemargin import SVCCV, plot

X, y = load_breast_cancer(return_X_y=True)

search = SVCCV(preprocessor=StandardScaler()).fit(X, y)
print(search.best_params_, f"accuracy {search.best_score_:.3f}")
plot.heat_map(search).figure.savefig("heat_map.png", dpi=100)
