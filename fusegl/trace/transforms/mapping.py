"""`vmap`."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fusegl.ir.graph import Node
from fusegl.ir.index import Index, axes
from fusegl.ir.primitives import Mapped
from fusegl.trace import recording, storage, trees
from fusegl.trace.arguments import Parameters
from fusegl.trace.operands import as_node
from fusegl.trace.recording import builder
from fusegl.trace.tracer import Tracer
from fusegl.trace.transforms.calls import Call, Function, Transformed, as_traced, calculus
from fusegl.transforms.batching import in_batches


class Vmap(Transformed):
    def __init__(self, function: Function, in_axes: Any, out_axes: Any) -> None:
        super().__init__(function, "vmap")
        self._in_axes, self._out_axes = trees.rebuild((in_axes, out_axes), _axis)

    def traced(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call, sizes = Call(), {}

        def row(name: str, leaf: Any, axis: int | None) -> Any:
            if axis is None or leaf is None:
                return call.copied(leaf)
            rows = _rows(name, leaf, axis)
            sizes[name] = rows.shape[0]
            return Tracer(call.variable(Mapped(), _first(rows), rows), scalar=True)

        with _mapping():
            given = []
            for name, tree, own in self._arguments(args, kwargs):
                given.append(trees.filled(tree, [row(*each) for each in _with_axes(tree, name, own)]))
            size, named = _size(sizes), dict(zip(kwargs, given[len(args) :], strict=True))
            result = call.run(function, given[: len(args)], named, as_traced)
        values = call.values()
        in_batches(calculus(), call.program, values, size)
        outputs = (
            each for each in _with_axes(result, "the result", self._out_axes) if type(each[1]) is Tracer
        )
        return call.finish(result, values, lambda _, node: _placed(node, size, *next(outputs)))

    def _arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
        """Each with its name and its axes. Keyword arguments are mapped along the first, as in JAX."""
        each = self._in_axes if type(self._in_axes) in (tuple, list) else [self._in_axes] * len(args)
        if len(each) != len(args):
            raise ValueError(
                f"in_axes has {len(each)} items, and the call has {len(args)} positional arguments"
            )
        yield from zip(Parameters(self.__wrapped__, ()).names(len(args)), args, each, strict=True)
        yield from ((name, value, 0) for name, value in kwargs.items())


def _axis(axis: Any) -> int | None:
    try:
        return None if axis is None else operator.index(axis)
    except TypeError:
        raise TypeError(
            f"vmap's axes are ints or None, in containers if you like, and one is {axis!r}"
        ) from None


def _with_axes(tree: Any, name: str, prefix: Any) -> list[tuple[str, Any, int | None]]:
    """Its leaves with their names. An axis in `prefix` is for all that lies below its place."""
    leaves = trees.named(tree, name)
    found: dict[str, int | None] = {}
    for start, axis in trees.named(prefix, name).items():
        below = [path for path in leaves if path == start or path.startswith((f"{start}[", f"{start}."))]
        if not below and leaves:
            raise ValueError(f"vmap has an axis for {start}, which doesn't exist")
        found |= dict.fromkeys(below, axis)
    if missing := [path for path in leaves if path not in found]:
        raise ValueError(f"vmap has no axis for {missing[0]}")
    return [(path, leaf, found[path]) for path, leaf in leaves.items()]


def _rows(name: str, leaf: Any, axis: int) -> Node:
    rank = leaf.ndim if isinstance(leaf, np.ndarray) else 0
    if not -rank <= axis < rank:
        raise ValueError(
            f"vmap is to map axis {axis} of {name}, which has {rank or 'no'} axes. "
            "An argument that all rows share has None in in_axes."
        )
    return as_node(np.moveaxis(leaf, axis, 0))


def _first(rows: Node) -> Node:
    shape = rows.shape[1:]
    if not rows.size:
        return builder().full(shape, 0, rows.dtype)
    return builder().view(rows, shape, (Index(), *axes(shape)))


def _size(sizes: dict[str, int]) -> int:
    if len(set(sizes.values())) != 1:
        found = ", ".join(f"{name} has {size}" for name, size in sizes.items()) or "no argument is mapped"
        raise ValueError(f"vmap needs one length for the axes that it maps, and {found}")
    return next(iter(sizes.values()))


def _placed(node: Node, size: int, name: str, row: Tracer, axis: int | None) -> Any:
    if axis is None:
        if len(node.shape) > row.ndim:
            raise ValueError(f"out_axes has None for {name}, which depends on a mapped argument")
        return Tracer(node, scalar=True)
    if not -row.ndim - 1 <= axis <= row.ndim:
        raise ValueError(f"out_axes has {axis} for {name}, which gets only {row.ndim + 1} axes")
    rows: Any = Tracer(builder().broadcast_to(node, (size, *row.shape)))
    return np.moveaxis(rows, 0, axis).copy()


@contextmanager
def _mapping() -> Iterator[None]:
    current = recording.active()
    before, current.mapped_since = current.mapped_since, next(storage.clock)
    try:
        yield
    finally:
        current.mapped_since = before
