"""Programs that were written with no thought for a derivative, by all of their floats."""

import copy

import numpy as np
import pytest

from benchmarks import simulations
from fusegl.trace import trees
from tests.cases import loops, programs, rolling
from tests.live.test_rolling import SMALLER
from tests.transforms.helpers import check_transforms


def real_programs():
    """Each name has a maker of a function and its arguments."""
    makers = {name: lambda c=case: (c["fn"], c["args"]()) for name, case in programs.CASES.items()}
    makers |= {name: lambda f=f: (f, rolling.arguments(f)) for name, f in rolling.ROLLED.items()}
    for name in loops.CASES:
        makers[f"loops.{name}"] = lambda name=name: smaller(name, *loops.CASES[name]())
    for step, axis in (simulations.populations_first, 0), (simulations.populations_last, 2):
        makers[step.__name__] = lambda step=step, axis=axis: flow(step, axis)
    return makers


def smaller(name, function, args):
    return function, SMALLER[name](*args)


def flow(step, axis):
    return simulations.flow(step), (*simulations.lattice(7, 9, axis), 20)


def is_float(value):
    return isinstance(value, (np.ndarray, np.generic, float)) and np.asarray(value).dtype.kind == "f"


def by_its_floats(function, args):
    """A function of those in float64, which gives the floats of the result and of the written arguments."""
    leaves = trees.leaves(args)

    def run(*floats):
        unused = iter(floats)
        own = trees.filled(args, [next(unused) if is_float(x) else copy.copy(x) for x in leaves])
        return [x for x in trees.leaves((function(*own), own)) if is_float(x)]

    return run, [np.array(x, float) for x in leaves if is_float(x)]


PROGRAMS = real_programs()
NAMES = """
    black_scholes asian_option heat_inplace wave_1d kmeans_step cosine_top_k layer_norm causal_attention
    embed_and_pool conv_relu_pool robust_summary populations_first populations_last loops.heat_plate
    loops.driven_wave loops.shortest_paths loops.forward_substitution
    triangle back_substitution thomas iir_filter column_sweeps rare_frames appended_tuples along_rows
"""
QUICK = ("heat_inplace", "kmeans_step", "thomas")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in NAMES.split()]
)
def test_a_program(name):
    function, floats = by_its_floats(*PROGRAMS[name]())
    check_transforms(function, *floats, order=1)
