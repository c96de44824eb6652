"""
Explain a model
===============

A kernel model has no weights to read. It can still tell you which rows it rests on, which features matter, and why
it gave one row its score.
"""

# %%
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.inspection import permutation_importance
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin as wm

X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True, as_frame=True), random_state=0)
model = make_pipeline(StandardScaler(), wm.SVC(C=3)).fit(X, y)

# %%
# Which rows are hard?
# --------------------
# ``margins`` gives every training row a role. The rows with the most slack are the ones whose labels are worth a
# second look.
table = wm.margins(model, X, y).to_frame()
print(table["role"].value_counts())
print(table.nlargest(3, "slack")[["score", "slack", "role"]])

# %%
# Which features matter?
# ----------------------
# Shuffle one feature of the test rows, and see how much worse the model gets. Correlated features share their
# importance, so a low value does not mean that a feature says nothing.
drops = permutation_importance(model, X_test, y_test, scoring="roc_auc", random_state=0).importances_mean
top = np.argsort(drops)[-8:]
plt.figure(figsize=(7, 3), layout="constrained")
plt.barh(X.columns[top], drops[top])
plt.xlabel("Loss of ROC area when shuffled")

# %%
# Why this score?
# ---------------
# A score is exactly a sum with one term for each support vector. The largest terms are the training cases that
# most resemble the row, and that count most.
svm = model[-1]
row = X_test[:1]
terms = svm.dual_coef_[0] * svm.kernel_(model[0].transform(row), svm.support_vectors_)[0]
assert np.isclose(terms.sum() + svm.intercept_[0], model.decision_function(row)[0])

for place in np.argsort(-np.abs(terms))[:3]:
    case = X.index[svm.support_[place]]
    print(f"Case {case}, of class {y[case]}, adds {terms[place]:+.2f}")

# %%
# If people must read the model itself
# ------------------------------------
# Then a kernel is the wrong tool. A linear model with the L1 penalty keeps only a few features.
sparse = make_pipeline(StandardScaler(), wm.LinearSVC(penalty="l1", C=0.02)).fit(X, y)
weights = dict(zip(X.columns, sparse[-1].coef_[0], strict=True))
print({name: round(float(weight), 2) for name, weight in weights.items() if weight})
print(f"Accuracy {sparse.score(X_test, y_test):.3f}, against the kernel model's {model.score(X_test, y_test):.3f}")
