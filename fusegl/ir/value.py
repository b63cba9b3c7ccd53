"""Lets an expansion write its arithmetic as NumPy code, which then runs on plain arrays too."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from fusegl.ir.builder import Builder
from fusegl.ir.dtypes import BOOL
from fusegl.ir.graph import Node

_TESTS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_TESTS |= {"isnan", "isinf", "isfinite", "signbit"}


class Value(NDArrayOperatorsMixin):
    """A node with operators, `np.where` and the ufuncs of `ops.py`. A number takes the dtype beside it."""

    __slots__ = ("builder", "node")

    def __init__(self, builder: Builder, node: Node) -> None:
        self.builder, self.node = builder, node

    @property
    def dtype(self) -> np.dtype:
        return self.node.dtype

    def astype(self, dtype: Any) -> "Value":
        return Value(self.builder, self.builder.cast(self.node, np.dtype(dtype)))

    def like(self, number: float) -> "Value":
        return Value(self.builder, self.builder.constant(number, self.dtype))

    def apply(self, name: str, *others: "Value") -> "Value":
        """An op that keeps its dtype, and need be no ufunc."""
        args = self.node, *(each.node for each in others)
        return Value(self.builder, self.builder.apply(name, *args, dtype=self.dtype))

    def chain(self, other: "Value") -> "Value":
        return self.apply("chain", other)

    def __divmod__(self, divisor: int) -> tuple["Value", "Value"]:
        return self // divisor, self % divisor

    def __bool__(self) -> bool:
        raise TypeError("only a shader knows its values")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, out: Any = None) -> Any:
        """`a += b` gives a new value."""
        dtype = BOOL if ufunc.__name__ in _TESTS else None
        return Value(self.builder, self.builder.apply(ufunc.__name__, *self._nodes(args), dtype=dtype))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        return Value(self.builder, self.builder.apply("where", args[0].node, *self._nodes(args[1:])))

    def _nodes(self, args: Any) -> list[Node]:
        dtype = next(arg.dtype for arg in args if hasattr(arg, "dtype"))
        return [arg.node if type(arg) is Value else self.builder.constant(arg, dtype) for arg in args]
