"""The transposes of views with random index expressions, against `np.add.at`."""

import random

import numpy as np
import pytest

from fusegl.compile import optimize
from fusegl.ir.calculus import Calculus
from fusegl.ir.graph import Graph
from fusegl.ir.index import Index, axes, flatten, unflatten
from fusegl.ir.interpreter import Interpreter
from fusegl.ir.primitives import Input
from fusegl.ir.primitives.base import positions
from fusegl.ir.verify import verify


def random_shape(chance):
    return tuple(chance.choice([1, 2, 3, 4, 6, 11]) for _ in range(chance.randint(0, 3)))


def random_index(chance, own):
    index = Index(chance.randint(-1, 5))
    for axis in chance.sample(axes(own), min(len(own), chance.choice([0, 1, 1, 1, 2, 3]))):
        index += axis * chance.choice([1, 1, 1, -1, 2, -2, 3, 4, -6])
    for _ in range(chance.choice([0, 0, 0, 1, 2])):
        number = chance.randint(1, 6)
        index = chance.choice([index // number, index % number, index.min(number), index.max(index * -1)])
    return index - index.low if chance.random() < 0.6 else index


def random_view(chance):
    """The view's shape, its coordinates, and its source's shape."""
    own, shape = random_shape(chance), random_shape(chance)
    if chance.random() < 0.3:
        flat = chance.choice([random_index(chance, own), flatten(axes(own)[::-1], own[::-1])])
        coords = unflatten(flat, shape)
    else:
        coords = tuple(random_index(chance, own) for _ in shape)
    if chance.random() < 0.6:
        shape = tuple(max(coord.high + 1, extent) for coord, extent in zip(coords, shape, strict=True))
    return own, coords, shape


@pytest.mark.parametrize("seeds", [range(300), pytest.param(range(300, 3000), marks=pytest.mark.slow)])
def test_random_views(seeds):
    for seed in seeds:
        own, coords, shape = random_view(random.Random(seed))
        places = [np.broadcast_to(positions(coord, own), own) for coord in coords]
        is_inside = np.ones(own, bool)
        for place, extent in zip(places, shape, strict=True):
            is_inside &= (place >= 0) & (place < extent)
        # What a view takes from outside its source is never used, and so has no cotangent.
        cotangent = np.asarray(np.random.default_rng(seed).integers(1, 99, own) * is_inside, float)
        want = np.zeros(shape)
        flat = np.broadcast_to(np.ravel_multi_index(places, shape, "clip") if shape else 0, own)
        np.add.at(want.reshape(-1), flat.ravel(), cotangent.ravel())

        b = Calculus(Graph(), None)
        b.graph.outputs = [b.unview(b.add(Input(0), (), own, cotangent.dtype), coords, shape)]
        verify(b.graph)
        for graph in (b.graph, optimize(b.graph)):
            (got,) = Interpreter(graph, None).run([cotangent], [])
            np.testing.assert_array_equal(got, want, f"seed {seed}: {coords} over {own}", strict=True)
