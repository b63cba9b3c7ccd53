"""The partial derivatives of a `ScatterReduce`, by its base and by its values."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.ir.composites.duplicates import is_within
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.ops import OPS

if TYPE_CHECKING:
    from fusegl.ir.calculus import Calculus


def met(b: Calculus, node: Node, array: Node) -> Node:
    """For each of the node's values, the element of `array` where it goes; or 0 if it is left out."""
    _, rows, values = node.args
    width, size = values.shape[0], node.size // values.shape[0]
    column = b.index((width, 1), axes((width, 1))[0])
    found = b.gather(b.reshape(array, (size, width)), [rows, column])
    return b.apply("where", is_within(b, rows, size), found, b.constant(0, array.dtype))


def of(b: Calculus, node: Node) -> tuple[Any, Any]:
    """For a product or an extreme."""
    scatter = _Scatter(b, node)
    base, values = b.value(node.args[0]), b.value(node.args[2]).astype(node.dtype)
    partials = _of_product if node.label == "scatter_multiply" else _of_extreme
    of_base, of_values = partials(scatter, base, values)
    return of_base, of_values.astype(node.args[2].dtype)


class _Scatter:
    """Others with the same rows."""

    def __init__(self, b: Calculus, node: Node) -> None:
        self._b, self._node, self.result = b, node, b.value(node)

    def combined(self, name: str, base: Any, values: Any) -> Any:
        b, node = self._b, self._node
        op = replace(node.op, function=OPS[name])  # type: ignore[type-var]
        args = base.astype(node.dtype).node, node.args[1], values.astype(node.dtype).node
        return b.value(b.add(op, args, node.shape, node.dtype))

    def met(self, array: Any) -> Any:
        return self._b.value(met(self._b, self._node, array.node))


def _of_extreme(scatter: _Scatter, base: Any, values: Any) -> tuple[Any, Any]:
    """Ties share it evenly."""
    base_wins, value_wins = base == scatter.result, values == scatter.met(scatter.result)
    share = 1 / scatter.combined("add", base_wins, value_wins)
    return np.where(base_wins, share, 0), np.where(value_wins, scatter.met(share), 0)


def _of_product(scatter: _Scatter, base: Any, values: Any) -> tuple[Any, Any]:
    """The product of the other factors. The zeros are kept apart, so as not to divide by them."""
    factors = base, values
    product = scatter.combined("multiply", *(np.where(each == 0, 1, each) for each in factors))
    count = scatter.combined("add", *(each == 0 for each in factors))
    zeros = scatter.combined("add", *(np.where(each == 0, each, 0) for each in factors))

    def others(own: Any, product: Any, count: Any, zeros: Any) -> Any:
        is_zero = own == 0
        count = count - is_zero.astype(own.dtype)
        lone_zero = np.where(count == 1, zeros - np.where(is_zero, own, 0), 0)  # which has a derivative
        return product / np.where(is_zero, 1, own) * np.where(count == 0, 1, lone_zero)

    return others(base, product, count, zeros), others(values, *map(scatter.met, (product, count, zeros)))
