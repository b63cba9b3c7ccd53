"""ONNX's operators, each a short function over NumPy and `nn`. Importing a module registers its own."""

from fusegl.onnx._ops import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    control,
    indexing,
    layers,
    losses,
    normalizations,
    products,
    quantization,
    reductions,
    shapes,
    signals,
    slices,
)
