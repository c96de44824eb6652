"""
Tag texts with many labels
==========================

A document may have any number of tags. A linear SVM for each tag, on tf-idf weights, is a strong baseline that trains
in seconds, and whose weights can be read.
"""

# %%
# The documents
# -------------
# These are made up. Each of 30 tags has 25 words of its own, and half of a document's words are common ones.
import matplotlib.pyplot as plt
import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

import widemargin as wm

rng = np.random.default_rng(0)
frequencies = 1 / np.arange(1, 31)
tags = [rng.choice(30, rng.integers(1, 4), replace=False, p=frequencies / frequencies.sum()) for _ in range(3000)]


def document(own_tags):
    topical = [f"tag{tag}word{rng.integers(25)}" for tag in rng.choice(own_tags, 8)]
    return " ".join(topical + [f"common{k}" for k in rng.zipf(1.5, 8)])


texts = [document(own_tags) for own_tags in tags]
Y = MultiLabelBinarizer().fit_transform(tags)

# %%
# Fit every tag at once
# ---------------------
# widemargin's ``OneVsRestClassifier`` solves the models of many tags in the same passes over the documents.
model = make_pipeline(TfidfVectorizer(sublinear_tf=True), wm.OneVsRestClassifier(wm.LinearSVC()))
model.fit(texts[:2000], Y[:2000])
print(f"F1, averaged over the tags: {f1_score(Y[2000:], model.predict(texts[2000:]), average='macro'):.3f}")

# %%
# Move the threshold
# ------------------
# A rare tag's scores tend to be too low, so the best threshold is below zero. Choose it on held-out scores.
held_out = cross_val_predict(model, texts[:2000], Y[:2000], cv=3, method="decision_function")
thresholds = np.linspace(-0.9, 0.3, 13)
scores = [f1_score(Y[:2000], held_out > threshold, average="macro") for threshold in thresholds]
best = thresholds[np.argmax(scores)]

predicted = model.decision_function(texts[2000:]) > best
print(f"With a threshold of {best:.1f}: {f1_score(Y[2000:], predicted, average='macro'):.3f}")
plt.plot(thresholds, scores, marker="o")
plt.gca().set(xlabel="Threshold", ylabel="Held-out F1")

# %%
# Read a tag's words
# ------------------
# The model knows only which words occur. If the tags depend on word order or on synonyms, use embeddings instead.
words = model[0].get_feature_names_out()
print(words[np.argsort(-model[-1].estimators_[7].coef_[0])[:5]])
