"""Matrix products, and the determinant."""

from typing import Any

import numpy as np

from fusegl.nn._arrays import affine, arrays
from fusegl.onnx._ops.arithmetic import as_type
from fusegl.onnx._registry import operator, require


@operator("MatMul")
def matmul(a: Any, b: Any) -> Any:
    return np.matmul(a, b)


@operator("Gemm")
def gemm(
    a: Any, b: Any, c: Any = None, *, alpha: float = 1.0, beta: float = 1.0, transA: int = 0, transB: int = 0
) -> Any:
    if a.ndim < 1 or b.ndim != 2:
        raise ValueError(f"it takes an array and a matrix, not the shapes {a.shape} and {b.shape}")
    result = _scaled((a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b), alpha)
    if c is not None and beta:
        result = result + np.broadcast_to(_scaled(c, beta), result.shape)
    return as_type(result, a.dtype)


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


@operator("GroupedMatMul")
def grouped_matmul(x: Any, weights: Any, groups: Any, bias: Any = None, *, transB: int = 0) -> Any:
    """Multiplies by every group and then picks, which stores less than a matrix for each row would."""
    x, weights, groups, bias = arrays(x, weights, groups, bias)
    require((groups >= 0) & (groups < len(weights)), f"a group is outside range({len(weights)})", IndexError)
    every = (x @ (weights.mT if transB else weights)).transpose(1, 0, 2)
    return np.take_along_axis(affine(every, None, bias), groups[:, :, None], 1)


@operator("Einsum")
def einsum(*inputs: Any, equation: str) -> Any:
    return as_type(np.einsum(equation.replace(" ", ""), *inputs), inputs[0].dtype)


@operator("Det")
def determinant(x: Any) -> Any:
    return np.linalg.det(x)
