"""ONNX's operators, each a short function over NumPy and `nn`. Importing a module registers its own."""

from fusegl.onnx._ops import (  # noqa: F401
    arithmetic,
    constants,
    control,
    indexing,
    layers,
    reductions,
    shapes,
    slices,
)
