"""
Classify embeddings, with a search
==================================

A pretrained network turns sentences or images into rows of a few hundred numbers. An SVM on those rows is often
the most accurate classifier that a few labelled examples allow, and it needs no GPU.
"""

# %%
# Get the embeddings
# ------------------
# In your own program this is one line, such as
# ``X = SentenceTransformer("all-MiniLM-L6-v2").encode(texts, normalize_embeddings=True)``.
# So that this page needs no download, it embeds handwritten digits with a random layer instead.
#
# Give each row a length of 1, and do not standardise the columns. Keep float32 rows as they are, since widemargin
# reads them in place.
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import normalize

import widemargin as wm

images, labels = load_digits(return_X_y=True)
layer = np.random.default_rng(0).normal(size=(64, 384))
embeddings = normalize(np.maximum(images @ layer, 0)).astype(np.float32)
X, X_test, y, y_test = train_test_split(embeddings, labels, train_size=600, random_state=0)

# %%
# Search
# ------
# ``SVCCV`` chooses C and gamma, on grids that follow the scale of the rows. A candidate that has clearly lost is
# dropped early, and is hatched in the picture.
search = wm.SVCCV().fit(X, y)
print(search.best_params_)
print(f"Accuracy on new rows: {search.score(X_test, y_test):.3f}")
wm.plot.heat_map(search)

# %%
# Compare with a linear model
# ---------------------------
# A linear model predicts with one small matrix product. Prefer it if it scores nearly as well, or if there are
# thousands of classes, since a kernel model has a function for every pair of them.
linear = wm.LinearSVCCV().fit(X, y)
print(f"The linear model's accuracy: {linear.score(X_test, y_test):.3f}")
