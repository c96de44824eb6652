"""The default grids. They follow the units of X and y, so that the same models are tried whatever those are."""

from typing import Any

import numpy as np

from ..kernels._forms import as_data
from ..kernels._names import resolve_kernel
from .folds import Data
from .preprocessing import preprocess

# For a kernel whose values are near 1. A regression's are multiples of the spread of its targets.
CLASSIFIER_CS = np.array([0.1, 1, 10, 100, 1000])
REGRESSOR_CS = np.array([0.1, 1, 10, 100])
EPSILONS = np.array([0.01, 0.1, 0.3])
# Multiples of `l1_min_c`. The number of weights in use changes quickly, so these are closer together.
L1_CS = 10 ** np.arange(0, 3.5, 0.5)
# Multiples of gamma="scale". Above theirs, a polynomial's values explode and a sigmoid's saturate.
GAMMA_FACTORS = dict.fromkeys(["rbf", "laplacian", "chi2"], 4.0 ** np.arange(-3, 3))
GAMMA_FACTORS |= {"poly": 4.0 ** np.arange(-2, 1), "sigmoid": 4.0 ** np.arange(-3, 1)}

# Targets are winsorised this many interdecile ranges beyond the deciles, so that a few wild ones cannot make every
# tube wider than the rest of the data.
_OUTLIER_REACH = 5


def scale_gamma(kernel: str, preprocessor: Any, data: Data) -> float:
    """gamma="scale" of all the rows, after the preprocessor."""
    X = as_data(preprocess(preprocessor, data.X, data.y, data.metadata).X, kernel)
    scaled: Any = resolve_kernel(kernel, X, "scale", 0, 0.0)
    return scaled.gamma


def target_spread(data: Data) -> float:
    y = np.asarray(data.y, float)
    low, high = np.quantile(y, [0.1, 0.9], method="nearest")
    reach = _OUTLIER_REACH * (high - low) or np.inf
    return float(np.clip(y, low - reach, high + reach).std()) or 1.0
