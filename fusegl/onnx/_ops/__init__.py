"""ONNX's operators, each a short function over NumPy and `nn`. Importing a module registers its own."""

from fusegl.onnx._ops import arithmetic, control, layers, reductions, shapes  # noqa: F401
