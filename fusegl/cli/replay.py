"""Makes a call on the host, with some nodes of its traced graph computed in another way."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fusegl.api.lone_snippets import Snippets
from fusegl.api.plan import Plan
from fusegl.cli.calls import Call
from fusegl.ir.composites.sort import Sort
from fusegl.ir.graph import Graph, Node
from fusegl.ir.interpreter import Interpreter, Override
from fusegl.live.whole.results import filled
from fusegl.runtime.device import driver_of


def replay(
    plan: Plan,
    call: Call,
    overrides: dict[Node, Override],
    on_input: Callable[[Any], Any] = lambda array: array,
) -> tuple[Call, Any]:
    """A copy of the call after it is made, and what it returned."""
    own, trace = copy.deepcopy(call), plan._trace
    arguments, numbers = plan._matched(own.args, own.kwargs)
    arrays = arguments.arrays + trace.captured_inputs
    results = Interpreter(trace.graph, Snippets(driver_of(plan._device)).run, overrides).run(
        list(map(on_input, arrays)), numbers
    )
    for output in trace.outputs:
        if output.argument is not None:
            arrays[output.argument][...] = results[output.position]
    return own, filled(trace.result, results, numbers, arrays, arguments)


def with_ties(graph: Graph, *, stable: bool) -> dict[Node, Override]:
    """For each sort that moves other values than its keys. NumPy's default `argsort` isn't stable."""
    sorts = [node for node in graph.nodes if isinstance(node.op, Sort) and len(node.args) == 2]
    return {node: Override(partial(_moved, stable=stable), node.args) for node in sorts}


def _moved(keys: np.ndarray, values: np.ndarray, stable: bool) -> np.ndarray:
    return np.take_along_axis(values, np.argsort(keys, stable=stable), -1)
