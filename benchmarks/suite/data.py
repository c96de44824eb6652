"""Seeded data sets, drawn with NumPy's frozen generator so that results stay comparable over the years."""

import numpy as np
import scipy.sparse as sp

CLUSTERS_PER_CLASS = 8
LATENT_FEATURES = 8


def clusters(n: int, d: int, classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping Gaussian clusters near a subspace, so that the problem is about as hard for any `d`."""
    random = np.random.RandomState(0)
    centres = 1.2 * random.randn(classes * CLUSTERS_PER_CLASS, LATENT_FEATURES)
    embedding = random.randn(LATENT_FEATURES, d) / np.sqrt(LATENT_FEATURES)
    cluster = random.randint(len(centres), size=n)
    latent = centres[cluster] + random.randn(n, LATENT_FEATURES)
    X = latent @ embedding + 0.3 * random.randn(n, d)
    return X / X.std(), cluster % classes


def surface(n: int, d: int) -> tuple[np.ndarray, np.ndarray]:
    """A smooth function of five features, with noise."""
    random = np.random.RandomState(0)
    X = random.randn(n, d)
    y = np.sin(X[:, 0] * X[:, 1]) + 0.5 * X[:, 2] ** 2 + X[:, 3] - 0.5 * X[:, 4] + 0.2 * random.randn(n)
    return X, y / y.std()


def documents(n: int, d: int, classes: int | None = 2, words: int = 40) -> tuple[sp.csr_matrix, np.ndarray]:
    """Sparse rows of unit length whose columns follow Zipf's law. With `classes=None` the target is a number."""
    random = np.random.RandomState(0)
    columns = (d ** random.rand(n * words)).astype(np.int32)
    X = sp.csr_matrix((np.ones(n * words), (np.repeat(np.arange(n), words), columns)), shape=(n, d)).log1p()
    X.data /= np.repeat(np.sqrt(X.power(2) @ np.ones(d)), np.diff(X.indptr))
    scores = X @ random.randn(d, classes or 1)
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0) + 0.3 * random.randn(*scores.shape)
    return X, scores.argmax(axis=1) if classes else scores[:, 0]


def overlapping(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Two classes that overlap as particle collisions do, so that half of the rows are support vectors."""
    random = np.random.RandomState(0)
    hidden = random.randn(rows, 8)
    y = np.sign(hidden[:, 0] + hidden[:, 1] * hidden[:, 2] + np.sin(2 * hidden[:, 3]) + 1.1 * random.randn(rows))
    X = np.tanh(hidden @ random.randn(8, 18) / 3) + 0.1 * random.randn(rows, 18)
    return (X - X.mean(axis=0)) / X.std(axis=0), y
