"""A model whose shapes depend on its data, or that draws random numbers.

One plan does all that needs no such value. The operators that have had to wait are then traced for each
call, and the device works out each value as they ask for it.
"""

from typing import Any, NamedTuple

import numpy as np

from fusegl.ir.line import Line
from fusegl.ir.primitives import Input
from fusegl.live.whole.hooks import HOOKS
from fusegl.live.whole.outside import Outside
from fusegl.live.whole.rolling.choices import Choices
from fusegl.onnx._graph import Graph
from fusegl.onnx._registry import traced
from fusegl.trace import recording, tracer, trees
from fusegl.trace.demand import Demand, Run
from fusegl.trace.recording import Recording, builder
from fusegl.trace.tracer import Tracer


class Unfinished(NamedTuple):
    """What such a model's plan returns."""

    waiting: tuple[int, ...]  # the positions of the steps that are left
    values: dict[str, Any]  # what they read, with None in place of the arrays that were known while tracing
    known: list[tuple[str, tuple[int, ...], bytes] | None]  # for each of the leaves of `values`


def unfinished(waiting: list[int], values: dict[str, Any]) -> Unfinished:
    """Shape arithmetic stays known, and so needs no device afterwards either."""
    known = [
        (leaf.dtype.str, leaf.shape, leaf.tobytes()) if type(leaf) is np.ndarray else None
        for leaf in trees.leaves(values)
    ]
    computed = trees.rebuild(values, lambda leaf: leaf.copy() if type(leaf) is Tracer else None)
    return Unfinished(tuple(waiting), computed, known)


def finish(graph: Graph, start: Unfinished, given: dict[str, Any], run: Run) -> list[Any]:
    """The model's outputs. `given` are its inputs and its weights."""
    current = Recording([], Line("<onnx>", 1), entry=finish.__code__)
    current.outside, current.choices, current.hooks = Outside(0, 0), Choices(rolls=False), HOOKS
    arrays = current.outside.inputs
    current.demand = demand = Demand(current.graph, arrays, run)

    def stand_in(array: Any) -> Any:
        if not hasattr(array, "dtype"):
            return array
        arrays.append(array)
        return Tracer(builder().add(Input(len(arrays) - 1), (), array.shape, array.dtype))

    with recording.recorded(current):
        leaves = [
            np.frombuffer(known[2], known[0]).reshape(known[1]) if known else stand_in(leaf)
            for leaf, known in zip(trees.leaves(start.values), start.known, strict=True)
        ]
        rest = graph.with_only(start.waiting)
        inputs = {name: given[name] for name in sorted(rest.needs & given.keys())}
        results = rest.run(trees.rebuild(inputs, stand_in) | trees.filled(start.values, leaves))
        nodes = [tracer.read(traced(leaf)) for leaf in trees.leaves(results) if leaf is not None]
        found = iter(demand.values(nodes, current.graph.checks))
    return list(trees.rebuild(results, lambda leaf: None if leaf is None else np.array(next(found))))
