"""Traces a function on copies of its arguments, so that its nodes can be built again in another way."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import MethodType
from typing import Any

from fusegl.ir.calculus import Calculus
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Primitive, Surrogate
from fusegl.trace import recording, tracer, trees, weak
from fusegl.trace.operands import as_node
from fusegl.trace.recording import PendingCheck, builder
from fusegl.trace.tracer import Lazy, Tracer
from fusegl.transforms.program import Program, Values

Function = Callable[..., Any]


class Transformed(ABC):
    """A function that exists only in a trace. The hooks call `traced`."""

    __wrapped__: Function

    def __init__(self, function: Function, name: str) -> None:
        if not callable(function):
            raise TypeError(f"{name} takes a function, and was given {function!r}")
        functools.update_wrapper(self, function, updated=())
        self._transformation = name
        self.__name__ = f"{name}_{getattr(function, '__name__', type(function).__name__)}"

    @abstractmethod
    def traced(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """`function` is the wrapped one, with hooks. All arrays come and go as stand-ins."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{self.__name__} has no undecorated form")

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class Call:
    """Its variables are made first, and then it is run."""

    program: Program

    def __init__(self) -> None:
        self.variables: list[Node] = []
        self._given: Values = {}  # what each variable is to be when the nodes are built again
        self._checks: list[PendingCheck] = []
        self._copies: dict[int, Tracer] = {}

    def variable(self, marker: Primitive, example: Node, given: Node) -> Node:
        self.variables.append(builder().add(marker, (example,), example.shape, example.dtype))
        self._given[self.variables[-1]] = given
        return self.variables[-1]

    def copied(self, leaf: Any) -> Any:
        """Any other argument, such that writes to it don't reach the caller."""
        if type(leaf) is not Tracer or tracer.is_scalar(leaf):
            return leaf
        if id(leaf) not in self._copies:
            self._copies[id(leaf)] = like(leaf, tracer.read(leaf), keeps_layout=True)
        return self._copies[id(leaf)]

    def run(
        self, function: Function, args: Any, kwargs: dict[str, Any], numbers: Callable[[Any], Any]
    ) -> Any:
        """`numbers` makes tracers of the numbers in the result that have to be."""
        current = recording.active()
        current.has_transformed, start = True, len(current.graph.nodes)
        with _holding(self._checks):
            result = numbers(function(*args, **kwargs))
            nodes = [as_node(leaf) for leaf in trees.leaves(result) if issubclass(type(leaf), Tracer | Lazy)]
        self._results = nodes
        conditions = [check.bad for check in self._checks]
        self.program = Program(current.graph.nodes[start:], self.variables, [*nodes, *conditions])
        return result

    def values(self) -> Values:
        return {node: node for node in self.program.free} | self._given

    def finish(self, result: Any, values: Values, stand_in: Callable[[Any, Node], Any]) -> Any:
        """The same result from the new nodes, which its checks now look at."""
        for bad, *failure in self._checks:
            recording.require_none(values[bad], *failure)  # type: ignore[arg-type]
        nodes = iter(self._results)
        return trees.rebuild(
            result, lambda leaf: stand_in(leaf, values[next(nodes)]) if type(leaf) is Tracer else leaf
        )

    def nodes(self, count: int) -> list[Node]:
        """Those of the first so many tracers in the result."""
        return self._results[:count]


@contextmanager
def _holding(checks: list[PendingCheck]) -> Iterator[None]:
    current = recording.active()
    holder = current.loops[-1] if current.loops else current
    before, holder.checks = holder.checks, checks
    try:
        yield
    finally:
        holder.checks = before


def calculus() -> Calculus:
    current = recording.active()
    b = Calculus(current.graph, current.loop, current.is_differentiated)
    b.line = recording.user_line()
    return b


def like(leaf: Any, node: Node, keeps_layout: bool = False) -> Tracer:
    """A Python number, a scalar or an array, as `leaf` is."""
    if weak.is_number(leaf):
        return weak.number(node)
    if type(leaf) is not Tracer or not keeps_layout:
        return Tracer(node, scalar=tracer.is_scalar(leaf))
    contiguous = tracer.is_laid_out(leaf) and tracer.layout(leaf).is_contiguous
    return Tracer(node, scalar=tracer.is_scalar(leaf), dtype=leaf.dtype, contiguous=contiguous)


def as_traced(tree: Any) -> Any:
    """With tracers for its numbers, and for arrays that NumPy has made alone."""

    def traced(leaf: Any) -> Any:
        is_numeric = weak.is_number(leaf) or hasattr(leaf, "dtype")
        return like(leaf, as_node(leaf)) if is_numeric and type(leaf) is not Tracer else leaf

    return trees.rebuild(tree, traced)


def differentiated_as(value: Any, surrogate: Callable[[], Any]) -> Any:
    """For a definition whose own ops have wrong derivatives, or none. `surrogate` gives the same values."""
    if not recording.active().is_differentiated:
        return value
    node = as_node(value)
    if not node.varies or node.dtype.kind not in "fc":
        return value
    other = recording.cast(as_node(surrogate()), node.dtype, node.shape)
    return like(value, builder().add(Surrogate(), (node, other), node.shape, node.dtype))
