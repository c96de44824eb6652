"""Numbers in the smallest type that gives them back bit for bit."""

import numpy as np

_WIDE = "float64", "int64", "int32"
_NARROW = "uint8", "int8", "uint16", "int16", "float16", "uint32", "int32", "float32"
# Values compared at once: few at first, which is enough to rule out most types, and then as many as stay in cache.
_FIRST_BLOCK, _BLOCK = 64, 2**15


def narrowed(array: np.ndarray) -> np.ndarray:
    if array.dtype not in _WIDE:
        return array
    values = array.ravel("K")
    with np.errstate(all="ignore"):
        for dtype in map(np.dtype, _NARROW):
            if dtype.itemsize < array.itemsize and np.can_cast(dtype, array.dtype) and _fits(values, dtype):
                return array.astype(dtype)
    return array


def widened(array: np.ndarray, dtype: str | None) -> np.ndarray:
    if dtype is None:
        return array
    if dtype not in _WIDE or not np.can_cast(array.dtype, dtype):
        raise ValueError(f"an array of {array.dtype} cannot stand for one of {dtype}")
    return array.astype(dtype)


def _fits(values: np.ndarray, dtype: np.dtype) -> bool:
    starts = [0, *range(_FIRST_BLOCK, len(values), _BLOCK)]
    blocks = (values[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True))
    return all(block.astype(dtype).astype(block.dtype).tobytes() == block.tobytes() for block in blocks)
