"""Measures how far rounding can move each element of each result.

No tolerance can tell a small element that is wrong from one that is what is left of large terms. So the
host runs the traced graph with noise in its arithmetic (Monte Carlo arithmetic), to see which elements move.
"""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from fusegl.api.jitted import Jitted
from fusegl.api.options import Options
from fusegl.api.plan import Plan
from fusegl.api.stretches import Compiles, Stretches
from fusegl.cli.calls import Call
from fusegl.cli.models import ModelTarget
from fusegl.cli.replay import replay
from fusegl.cli.reruns import Reruns
from fusegl.ir.composites import Composite
from fusegl.ir.composites.contraction import Contraction
from fusegl.ir.composites.correlation import Correlation
from fusegl.ir.graph import Ending, Graph, Node
from fusegl.ir.interpreter import Override
from fusegl.ir.primitives import Cast, ComplexElementwise, Elementwise, View
from fusegl.live.backoff import Backoff
from fusegl.live.queued.hooks import HOOKS
from fusegl.live.queued.session import Session
from fusegl.live.queued.stretch import Stretch

_SEEDS = 8
_ULP = 2  # the noise of an op that rounds once
_WAITING = 16  # times the noise after a while_loop, which rounding may end one step sooner or later
_EXACT = {"where", "maximum", "minimum", "absolute", "negative", "sign", "floor", "ceil", "trunc", "rint"}
_EXACT |= {"complex", "real", "imag", "conjugate"}


class _Endless(Exception):
    """The noise keeps a loop from ending."""


def noisy_calls(function: Jitted, whole: Plan | None, reruns: Reruns) -> Iterator[tuple[Call, Any]]:
    """Copies of the call after it is made, each with what it returned."""

    def made(noise: _Noise) -> tuple[Call, Any]:
        if whole:
            return _made(whole, reruns.untouched, noise)
        return reruns.made_with(partial(_live, function, noise))

    if not whole and isinstance(function, ModelTarget):  # it has no Python to hook
        return
    is_narrowed = function._options.precision == 32
    quiet = _Noise(0, 0, is_narrowed)
    yield made(quiet)
    for seed in range(_SEEDS):
        for sign in (1, -1):  # so that a value at a threshold is moved to both sides
            try:
                yield made(_Noise(seed, sign, is_narrowed, quiet.steps))
            except (_Endless, IndexError, ValueError, AssertionError):  # or it makes a check fail
                continue


def _made(plan: Plan, call: Call, noise: "_Noise") -> tuple[Call, Any]:
    return replay(plan, call, noise.within(plan._trace.graph), noise.on_input)


def _live(function: Jitted, noise: "_Noise", plain: Callable[..., Any], call: Call) -> Any:
    with Session(_NoisyStretches(function, noise), function._package, Backoff(1)):
        return HOOKS.call(plain, *call.args, **call.kwargs)()


class _NoisyStretches(Stretches):
    """What NumPy does in a live call is the same on both sides, so only what shaders do gets noise."""

    def __init__(self, function: Jitted, noise: "_Noise") -> None:
        super().__init__(
            function._name, function._own_device, function._options, Compiles(), function._whole.warn_of_lack
        )
        self._noise = noise

    def _results(
        self, stretch: Stretch, arrays: list[np.ndarray], floats: list[float], options: Options
    ) -> list[Any] | None:
        before, self.plans = Call((copy.deepcopy(arrays), floats), {}), {}
        results = super()._results(stretch, arrays, floats, options)
        if results is None or not self._noise.step():
            return results
        (plan,) = self.plans
        after, noisy = _made(plan, before, self._noise)
        for output in plan._trace.outputs:
            if output.argument is not None:
                arrays[output.argument][...] = after.args[0][output.argument]
        return list(noisy)


class _Noise:
    def __init__(self, seed: int, sign: int, is_narrowed: bool, usual_steps: float = math.inf) -> None:
        self._random, self._sign, self._usual_steps = np.random.default_rng(seed), sign, usual_steps
        self._is_narrowed = is_narrowed
        # NumPy's long sums may drift where ours are compensated, so some calls sum each way.
        self._sums_widely = seed % 2 == 1
        self.steps = 0  # in loops, and the stretches of a live call

    def _unit(self, dtype: np.dtype) -> float:
        """A unit in the last place, as a share of the value."""
        return max(float(np.finfo(dtype).eps), float(np.finfo(np.float32).eps) if self._is_narrowed else 0)

    def _added(self, array: np.ndarray, level: float) -> np.ndarray:
        if array.dtype.kind not in "fc" or not self._sign:
            return array
        noisy = _distinct(array).copy("K")  # its layout decides the order in which NumPy sums it
        noise = self._random.uniform(-1, 1, noisy.shape)
        if array.dtype.kind == "c":  # each part may be off by a share of the whole
            noise = noise + 1j * self._random.uniform(-1, 1, noisy.shape)
        noisy *= 1 + self._sign * level * noise
        return np.broadcast_to(noisy, array.shape)

    def within(self, graph: Graph) -> dict[Node, Override]:
        """A noisy way to compute each node that rounds."""
        noisy = {}
        waiting = _after_while_loops(graph)
        for node in graph.nodes:
            if node.dtype.kind not in "fc" or not node.varies:
                continue
            function, args = _whole(node)
            if isinstance(node.op, Composite) or node.label in ("reduce_add", "reduce_multiply", "scatter"):
                # The roundings of n terms add up as a random walk, to the square root of n.
                level = _ULP * math.sqrt(_terms(node)) * self._unit(_summed_in(node, args))
                noisy[node] = Override(partial(self._on_terms, node, function, level), args)
            elif isinstance(node.op, Elementwise | ComplexElementwise) and node.label not in _EXACT:
                ulp = max(_ULP, node.op.function.ulp) * (_WAITING if node in waiting else 1)
                level = ulp * self._unit(node.dtype)
                noisy[node] = Override(partial(self._on_result, node, function, level), args)
        return noisy

    def on_input(self, array: Any) -> Any:
        given = np.asarray(array)
        is_rounded = self._is_narrowed and given.dtype.name in ("float64", "complex128")
        return self._added(given, _ULP * self._unit(given.dtype)) if is_rounded else array

    def _on_terms(self, node: Node, function: Callable[..., Any], level: float, *args: np.ndarray) -> Any:
        if not self._takes_noise(node):
            return function(*args)
        terms = [self._added(each, level) for each in args]
        # a matrix product, in which each partial sum rounds too
        if isinstance(node.op, Contraction | Correlation):
            return self._added(np.asarray(function(*terms), node.dtype), level / 4)
        return function(*(map(_widened, terms) if self._sums_widely else terms))

    def _on_result(self, node: Node, function: Callable[..., Any], level: float, *args: np.ndarray) -> Any:
        result = np.asarray(function(*args), node.dtype)
        return self._added(result, level) if self._takes_noise(node) else result

    def _takes_noise(self, node: Node) -> bool:
        return node.loop is None or self.step()

    def step(self) -> bool:
        """Whether this one takes noise. Those past the usual number don't, or a loop might never converge."""
        self.steps += 1
        if self.steps > 4 * self._usual_steps + 1000:
            raise _Endless
        return self.steps <= self._usual_steps


def _computed(node: Node, *args: np.ndarray) -> Any:
    return node.op.evaluate(args, node.shape)


def _after_while_loops(graph: Graph) -> set[Node]:
    found: set[Node] = set()
    for node in graph.nodes:
        if not found.isdisjoint(node.args) or (node.ends_loop and Ending.of(node.args).control.dtype == bool):
            found.add(node)
    return found


def _whole(node: Node) -> Override:
    """How to compute the node. Sums in a row are one over several axes, as NumPy takes it."""
    if node.label != "reduce_add":
        return Override(partial(_computed, node), node.args)
    terms = node.args[0]
    while terms.label == "reduce_add":
        terms = terms.args[0]
    if terms.is_reshape and terms.args[0].shape[: len(node.shape)] == node.shape:
        terms = terms.args[0]  # reshaping may copy them into another order
    return Override(partial(np.add.reduce, axis=tuple(range(len(node.shape), len(terms.shape)))), (terms,))


def _terms(node: Node) -> int:
    """How many make up each of its values."""
    if isinstance(node.op, Contraction):
        return math.prod(node.op.extents(node.args)[node.op.rank :])
    if isinstance(node.op, Correlation):
        return node.args[1].size
    return node.args[0].shape[-1] * _terms(node.args[0]) if node.label == "reduce_add" else 1


def _summed_in(node: Node, args: tuple[Node, ...]) -> np.dtype:
    """We widen float16 for a sum, and NumPy may not. For a matrix product, both do."""
    source = args[0]
    while isinstance(source.op, View | Cast) and source.dtype != np.float16:
        source = source.args[0]
    return source.dtype if len(args) == 1 and source.dtype == np.float16 else node.dtype


def _distinct(array: np.ndarray) -> np.ndarray:
    """An axis that is broadcast stays so, and takes no memory."""
    return array[*(slice(None if stride else 1) for stride in array.strides), ...]


def _widened(array: np.ndarray) -> np.ndarray:
    if array.dtype.kind != "f":
        return array
    wide = np.longdouble if array.dtype == np.float64 else np.float64
    return np.broadcast_to(_distinct(array).astype(wide), array.shape)
