"""`grad`, `value_and_grad`, `jvp` and `vjp`."""

import dataclasses
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fusegl.ir.calculus import is_inexact
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Variable
from fusegl.trace import recording, trees, weak
from fusegl.trace.arguments import Parameters
from fusegl.trace.carries import Kind
from fusegl.trace.operands import as_node
from fusegl.trace.tracer import Lazy, Tracer
from fusegl.trace.transforms.calls import Call, Function, Transformed, as_traced, calculus, like
from fusegl.transforms.forward import push_forward
from fusegl.transforms.program import Program, replay, zipped
from fusegl.transforms.reverse import pull_back


class _Derivative(Transformed):
    def __init__(self, function: Function, name: str, has_aux: bool) -> None:
        super().__init__(function, name)
        self._has_aux = bool(has_aux)

    def _called(
        self, function: Function, args: Sequence[Any], kwargs: dict[str, Any], argnums: Sequence[int]
    ) -> tuple[Call, tuple[Any, Any]]:
        """With the function's result and its auxiliary data, which is None if it has none."""
        call, names = Call(), Parameters(self.__wrapped__, ()).names(len(args))
        given = [arg if i in argnums else trees.rebuild(arg, call.copied) for i, arg in enumerate(args)]
        for position in argnums:
            _require_independent(args[position])
            leaves = trees.named(args[position], names[position]).items()
            given[position] = trees.filled(args[position], [self._variable(call, *each) for each in leaves])
        named = trees.rebuild(kwargs, call.copied)
        with _differentiating():
            return call, call.run(function, given, named, self._split)

    def _variable(self, call: Call, name: str, leaf: Any) -> Any:
        if leaf is None:
            return None
        if not _is_numeric(leaf) or Kind.of(leaf).dtype.kind not in "fc":
            raise TypeError(
                f"{self._transformation} differentiates by floats, and {name} is {_described(leaf)}. "
                "Make it a float, or pass it as another argument."
            )
        node = as_node(leaf)
        return like(leaf, call.variable(Variable(), node, node), keeps_layout=True)

    def _split(self, result: Any) -> tuple[Any, Any]:
        if self._has_aux and (type(result) not in (tuple, list) or len(result) != 2):
            raise TypeError(f"with has_aux the result has to be a pair, and is {_described(result)}")
        result, aux = result if self._has_aux else (result, None)
        for name, leaf in trees.named(result, "its result").items():
            if leaf is not None and not _is_numeric(leaf):
                raise TypeError(f"{self._transformation} needs numbers, and {name} is {_described(leaf)}")
        if demand := recording.active().demand:
            demand.results += [
                as_node(leaf) if issubclass(type(leaf), Tracer | Lazy) else leaf
                for leaf in trees.leaves(result)
            ]
        return as_traced(result), aux


class Gradient(_Derivative):
    def __init__(
        self, function: Function, argnums: int | Sequence[int], has_aux: bool, with_value: bool
    ) -> None:
        super().__init__(function, "value_and_grad" if with_value else "grad", has_aux)
        self._is_lone, self._with_value = not isinstance(argnums, tuple | list | range), with_value
        self._argnums = tuple(map(operator.index, [argnums] if self._is_lone else argnums))  # type: ignore[arg-type]

    def traced(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not all(-len(args) <= position < len(args) for position in self._argnums):
            raise TypeError(
                f"{self._transformation} is to differentiate by the arguments {list(self._argnums)}, "
                f"and the call has {len(args)} by position"
            )
        argnums = [position % len(args) for position in self._argnums]
        if len(set(argnums)) < len(argnums):
            raise ValueError(f"argnums names an argument twice: {self._argnums}")
        call, result = self._called(function, args, kwargs, argnums)
        self._require_scalar(result[0])
        b, values, results = calculus(), call.values(), call.nodes(1)
        cotangents = pull_back(b, call.program, values, results, [b.full((), 1, results[0].dtype)])
        value, aux = call.finish(result, values, like)
        gradients = _filled(tuple(args[position] for position in argnums), cotangents)
        gradient = gradients[0] if self._is_lone else gradients
        if self._with_value:
            return ((value, aux) if self._has_aux else value), gradient
        return (gradient, aux) if self._has_aux else gradient

    def _require_scalar(self, value: Any) -> None:
        if type(value) is Tracer and not value.shape and value.dtype.kind == "f":
            return
        cure = "Return the loss alone, or pass has_aux=True."
        if type(value) is Tracer:
            cure = "Sum it, or use vjp or vmap." if value.shape else "Return a real float."
        raise TypeError(
            f"{self._transformation} needs a function that returns a real scalar, and this one returns "
            f"{_described(value)}. {cure}"
        )


class Jvp(_Derivative):
    __signature__ = inspect.signature(lambda primals, tangents: None)

    def traced(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        primals, tangents = self.__signature__.bind(*args, **kwargs).args
        if type(primals) not in (tuple, list) or type(tangents) not in (tuple, list):
            raise TypeError(
                "jvp takes its primals and its tangents as tuples, with an item for each argument"
            )
        call, result = self._called(function, primals, {}, range(len(primals)))
        seeds = _matched(tuple(tangents), "tangents", tuple(primals), call.variables)
        values, results = call.values(), call.nodes(len(_present(result[0])))
        changes = push_forward(calculus(), call.program, values, seeds, results)
        value, aux = call.finish(result, values, like)
        change = _filled(value, changes)
        return (value, change, aux) if self._has_aux else (value, change)


class Vjp(_Derivative):
    """It gives the result, the auxiliary data, a `Pullback`, and the arrays that that takes."""

    def __init__(self, function: Function, has_aux: bool, wrap: Callable[["Pullback"], Any]) -> None:
        super().__init__(function, "vjp", has_aux)
        self._wrap = wrap

    def traced(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        call, result = self._called(function, args, kwargs, range(len(args)))
        program, values, results = call.program, call.values(), call.nodes(len(_present(result[0])))
        saved = [Tracer(values[node]) for node in (*program.variables, *program.free)]
        replay(calculus(), program.steps, values)
        value, aux = call.finish(result, values, like)
        return value, aux, self._wrap(Pullback(self.__name__, program, results, args, value)), saved


class Pullback(Transformed):
    """It has the function's nodes, and never calls it again: that may draw, print or see other globals."""

    def __init__(self, name: str, program: Program, results: list[Node], primals: Any, value: Any) -> None:
        super().__init__(_takes_cotangent, "vjp")
        self.__name__, self._program, self._results = name, program, results
        self._primals, self._value = trees.rebuild((primals, value), _hollow)

    def traced(self, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        (saved, cotangent), program = args, self._program
        recording.active().has_transformed = True
        seeds = _matched(cotangent, "cotangent", self._value, self._results)
        values = zipped((*program.variables, *program.free), map(as_node, saved))
        return _filled(self._primals, pull_back(calculus(), program, values, self._results, seeds))


def _takes_cotangent(saved: Any, cotangent: Any) -> None:
    """Only for the names of a pullback's parameters."""


@contextmanager
def _differentiating() -> Iterator[None]:
    current = recording.active()
    before, current.is_differentiated = current.is_differentiated, True
    try:
        yield
    finally:
        current.is_differentiated = before


def _require_independent(tree: Any) -> None:
    """What a dataclass has worked out from its fields would count as a variable of its own."""
    for each in filter(trees.is_dataclass, trees.branches(tree)):
        given = {field.name for field in dataclasses.fields(each) if field.init}
        if derived := [name for name in trees.attributes(each) if name not in given]:
            raise TypeError(
                f"{type(each).__name__}.{derived[0]} is no argument of its class, so how it depends on the "
                "fields is unknown. Make it a property."
            )


def _is_numeric(leaf: Any) -> bool:
    return weak.is_number(leaf) or (isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc")


def _described(value: Any) -> str:
    if type(value) is Tracer or weak.is_number(value) or type(value) is np.ndarray:
        return str(Kind.of(value))
    return "None" if value is None else f"a {value.__class__.__name__}"


def _hollow(leaf: Any) -> Any:
    """Enough of it for `like`."""
    if leaf is None:
        return None
    if weak.is_number(leaf):
        return 0.0
    return np.float32(0) if isinstance(leaf, np.generic) else np.empty(0)


def _present(tree: Any, name: str = "") -> dict[str, Any]:
    return {path: leaf for path, leaf in trees.named(tree, name).items() if leaf is not None}


def _filled(tree: Any, nodes: Sequence[Node]) -> Any:
    unused = iter(nodes)
    return trees.rebuild(tree, lambda leaf: None if leaf is None else like(leaf, next(unused)))


def _matched(tree: Any, name: str, model: Any, nodes: Sequence[Node]) -> list[Node]:
    """The leaves of a tree with the model's structure, in the shapes and dtypes of the model's nodes."""
    given, wanted = _present(tree, name), _present(model, name)
    if given.keys() != wanted.keys():
        raise TypeError(
            f"expected {', '.join(wanted) or 'nothing'}, and was given {', '.join(given) or 'nothing'}"
        )
    found = []
    for path, node in zip(wanted, nodes, strict=True):
        leaf = given[path]
        fits = _is_numeric(leaf) and Kind.of(leaf).shape == node.shape
        if not fits or (is_inexact(node) and not np.can_cast(Kind.of(leaf).dtype, node.dtype, "same_kind")):
            raise ValueError(
                f"{path} has to be {Kind(node.shape, node.dtype, False)}, and is {_described(leaf)}"
            )
        found.append(as_node(leaf, node.dtype) if is_inexact(node) else node)
    return found
