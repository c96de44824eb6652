"""Saving and loading, in memory so that the disk does not count."""

import io
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import widemargin as wm

from .base import _Timed
from .data import clusters, documents

MODELS = ["small", "large", "pixels", "tf-idf"]


def fitted(name: str) -> Any:
    if name == "tf-idf":
        X, y = documents(3000, 10**6)
        texts = [" ".join(f"w{column}" for column in row) for row in np.split(X.indices, X.indptr[1:-1])]
        return make_pipeline(TfidfVectorizer(), wm.SVC()).fit(texts, y)
    X, y = clusters(200, 8) if name == "small" else clusters(4000, 784)
    if name == "pixels":
        X = np.clip(np.rint(128 + 40 * X), 0, 255).astype(np.uint8)
    return wm.SVC(C=1 if name == "small" else 0.01).fit(X, y)  # a small C makes most rows support vectors


class Files(_Timed):
    params = (MODELS,)
    param_names = ("model",)

    def setup_cache(self) -> dict[str, Any]:
        return {name: fitted(name) for name in MODELS}

    def setup(self, models: dict[str, Any], name: str) -> None:
        wm.save(models[name], file := io.BytesIO())
        self.data = file.getvalue()

    def time_save(self, models: dict[str, Any], name: str) -> None:
        wm.save(models[name], io.BytesIO())

    def time_load(self, *_: Any) -> None:
        wm.load(io.BytesIO(self.data))

    def track_size(self, *_: Any) -> int:
        return len(self.data)

    track_size.unit = "bytes"
