"""Runs a trace in the interpreter, which tests the tracer and the passes at a tenth of a shader's cost."""

import copy
from itertools import combinations
from types import SimpleNamespace

import numpy as np

from fusegl.api.variant import Variant
from fusegl.compile import optimize
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.primitives import LoopIndex
from fusegl.live.whole import call
from fusegl.trace import trees
from fusegl.trace.arguments import Arguments, Parameters
from tests.live.helpers import assert_alike


def traced(function, args, *, rolls=True):
    return call.trace(function, arguments_of(function, args), rolls=rolls)


def arguments_of(function, args):
    return Arguments(Parameters(function, ()), args, {})


def rolled_loops(graph):
    return {node.op.loop for node in graph.nodes if isinstance(node.op, LoopIndex) and node.op.loop.is_rolled}


def interpreted(trace, function, *, optimized=False):
    """A function that replays the trace."""
    interpreter = Interpreter(optimize(trace.graph) if optimized else trace.graph, None)
    variant = object.__new__(Variant)
    variant.trace, variant.written, variant._captured_arrays = trace, [], []
    variant.compiled = SimpleNamespace(run=lambda arrays, numbers, _: interpreter.run(arrays, numbers))

    def run(*args):
        arguments = arguments_of(function, args)
        return variant.run(arguments.arrays, trace.tape.values, resident=False, arguments=arguments)

    return run


def assert_same_effects(function, plain, args, *, sharing=True):
    """The results with their types, the arguments afterwards, and which of all those share memory."""
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    got, want = (function(*ours), ours), (plain(*theirs), theirs)
    assert_alike(got, want)
    if sharing:
        assert _sharing(got) == _sharing(want), set(_sharing(got)) ^ set(_sharing(want))


def _sharing(tree):
    arrays = [leaf for leaf in trees.leaves(tree) if isinstance(leaf, np.ndarray)]
    return [(i, j) for (i, a), (j, b) in combinations(enumerate(arrays), 2) if np.shares_memory(a, b)]
