"""Export to ONNX. Importing this module also lets skl2onnx's own functions convert widemargin's estimators."""

try:
    import onnxruntime  # noqa: F401
    import skl2onnx  # noqa: F401
except ImportError as error:
    raise ImportError('Export to ONNX needs skl2onnx and onnxruntime: pip install "widemargin[onnx]".') from error

from .converters import register
from .export import to_onnx

__all__ = ["to_onnx"]

register()
