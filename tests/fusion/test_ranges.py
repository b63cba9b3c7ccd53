"""The bounds that spare shaders some watches for underflow."""

import math

import numpy as np
import pytest

from fusegl.fusion.ranges import Range, ranges
from fusegl.ir.interpreter import Interpreter
from tests.compiling import floats, traced

STEPS = [
    *(
        lambda a, b, f=f: f(a, b)
        for f in (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum)
    ),
    *(
        lambda a, b, f=f: f(a)
        for f in (np.abs, np.negative, np.square, np.sqrt, np.exp, np.tanh, np.reciprocal)
    ),
    lambda a, b: a * a,
    lambda a, b: a + 1.5,
    lambda a, b: a * -3,
    lambda a, b: np.where(a > b, a, b),
    lambda a, b: a.sum() + b,
    lambda a, b: (a > b).astype(a.dtype),
]


def test_a_rational_function_of_a_size_is_bounded():
    graph = traced(lambda x: 3 / (1 + abs(x)) - 1, floats(4))
    assert ranges(graph)[graph.outputs[0]] == Range(-1, 2)
    assert ranges(graph)[graph.nodes[0]] == Range(-math.inf, math.inf)


@pytest.mark.parametrize("seed", range(40))
def test_every_value_lies_in_its_range(seed):
    choices = np.random.default_rng(seed).integers(1000, size=(12, 3))

    def program(x):
        values = [x, np.sin(x)]
        for step, first, second in choices:
            values.append(STEPS[step % len(STEPS)](values[first % len(values)], values[second % len(values)]))
        return values[1:]

    x = np.array([0, -0.0, 1, -1, 0.3, -7, 1e-9, 1e9, -1e20, np.inf, -np.inf])
    graph = traced(program, x)
    with np.errstate(all="ignore"):
        results = Interpreter(graph, None).run([x], [])
    for node, values in zip(graph.outputs, results, strict=True):
        low, high = ranges(graph)[node]
        assert not ((values < low - 1e-9) | (values > high + 1e-9)).any()
