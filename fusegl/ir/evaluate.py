"""The primitives in NumPy. This computes, on the host, what depends on no array argument."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fusegl.ir.graph import Node, Shape
from fusegl.ir.index import Index

_COMBINE = {"add": np.add, "max": np.maximum}


def evaluate(node: Node, known: dict[Node, np.ndarray], leaf: Callable[[Node], Any]) -> np.ndarray:
    """`known` collects the values on the way. `leaf` gives those of `input` and `scalar` nodes."""
    needed, pending = set(), [node]
    while pending:
        if (each := pending.pop()) not in known and each not in needed:
            needed.add(each)
            pending += each.args
    for each in sorted(needed, key=lambda each: each.id):
        if each.op in ("input", "scalar"):
            known[each] = np.asarray(leaf(each), each.dtype)
        else:
            known[each] = compute(
                each.op, [known[arg] for arg in each.args], each.shape, each.dtype, each.attr
            )
    return known[node]


def compute(op: str, args: list[np.ndarray], shape: Shape, dtype: np.dtype, attr: Any) -> np.ndarray:
    """One node's values, read-only."""
    with np.errstate(all="ignore"):
        value = _value(op, args, shape, attr) if all(shape) else 0
        return np.broadcast_to(np.asarray(value).astype(dtype, copy=False), shape)


def _value(op: str, args: list[np.ndarray], shape: Shape, attr: Any) -> Any:
    match op:
        case "const" | "array":
            return attr
        case "cast" | "check":
            return args[0]
        case "index":
            return _positions(attr, shape)
        case "slot":
            picks = [np.clip(arg, 0, extent - 1) for arg, extent in zip(args, attr[1], strict=True)]
            return _positions(attr[0], shape, *picks)
        case "view":
            return args[0][tuple(_positions(coord, shape) for coord in attr)]
        case "gather":
            return args[0][tuple(np.clip(i, 0, n - 1) for i, n in zip(args[1:], args[0].shape, strict=True))]
        case "reduce":
            return attr[0].reference.reduce(args[0], axis=-1, dtype=args[0].dtype.type)
        case "update":
            result = args[0].copy()
            result[tuple(slice(each.start, each.stop, each.step) for each in attr)] = args[1]
            return result
        case "scatter":
            result = args[0].flatten()
            positions, values = np.broadcast_arrays(*args[1:])
            inside = (positions >= 0) & (positions < result.size)
            if attr == "set":
                result[positions[inside]] = values[inside]
            else:
                _COMBINE[attr].at(result, positions[inside], values[inside])
            return result.reshape(shape)
    return attr.reference(*args)


def _positions(index: Index, shape: Shape, *first: Any) -> Any:
    grid = {f"i{axis}": coord for axis, coord in enumerate((*first, *np.indices(shape, sparse=True)))}
    return index.substitute(grid, np.minimum, np.maximum)
