"""The derivatives and batches of the NumPy functions that are defined in other ops."""

import inspect

import numpy as np
import pytest

import fusegl
from fusegl.trace import trees
from fusegl.trace.registry import FUNCTIONS, METHODS, UFUNC_METHODS
from tests.transforms.function_cases import CASES, arguments
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_transforms,
    interpreted,
    mapped,
    plainly,
    random_like,
)

# The tests of linear algebra, of Fourier transforms and of the ops' records have these families.
ELSEWHERE = ("functions.linalg.", "functions.fourier", "functions.ufuncs")
# Their results are whole numbers, bools, or facts about shapes and dtypes.
NO_FLOATS = """
    all allclose any argmax argmin array_equal array_equiv can_cast count_nonzero diag_indices_from digitize
    einsum_path fix indices isclose iscomplex iscomplexobj isin isneginf isposinf isreal isrealobj nanargmax
    nanargmin ndim ravel_multi_index result_type searchsorted shape size tril_indices_from triu_indices_from
    unravel_index
"""
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: f"line {case.__code__.co_firstlineno}")


def names_in(code):
    inner = (names_in(each) for each in code.co_consts if inspect.iscode(each))
    return set(code.co_names).union(*inner)


def test_every_function_has_a_case():
    names = {name for name in (*METHODS, *UFUNC_METHODS) if not name.startswith("_")}
    for function, definition in FUNCTIONS.items():
        module = getattr(definition, "func", definition).__module__
        if not any(family in module for family in ELSEWHERE):
            names.add(function.__name__)
    covered = set(NO_FLOATS.split()).union(*(names_in(case.__code__) for case in CASES))
    assert not names - covered


@every_case
def test_first_derivatives(case):
    check_derivatives(case, *arguments(case), order=1)


@pytest.mark.slow
@every_case
def test_second_derivatives_and_batches(case):
    check_transforms(case, *arguments(case))


def derivatives(case, directions, cotangent):
    def both(*args):
        return fusegl.jvp(case, args, directions)[1], fusegl.vjp(case, *args)[1](cotangent)

    return interpreted(both)


@pytest.mark.slow
@every_case
@pytest.mark.parametrize("kind", ["python", "float16"])
def test_other_types_give_the_same(case, kind):
    def converted(x):
        if kind == "python":
            return x if x.ndim else x.item()
        return x.astype(np.complex64 if x.dtype.kind == "c" else kind)

    args = mapped(converted, arguments(case))
    doubles = mapped(lambda x, like: np.asarray(x, like.dtype), args, arguments(case))
    both = derivatives(case, random_like(doubles, 1), random_like(plainly(case, *doubles), 2))
    got = both(*args)
    assert [np.asarray(x).dtype for x in trees.leaves(got[1])] == [np.asarray(x).dtype for x in args]
    assert_close(got, both(*doubles), {"python": 1e-12, "float16": 3e-2}[kind])


TIED, GAPPY = [1.0, 3, 3, 0, -3, 0], [1, np.nan, 1, 2, 2, np.nan]
KINKS = {
    "ptp": (np.ptp, TIED, [0, 0.5, 0.5, 0, -1, 0]),
    "initial": (lambda x: x.max(initial=3), TIED, [0, 0.25, 0.25, 0, 0, 0]),
    "nanmax": (np.nanmax, GAPPY, [0, 0, 0, 0.5, 0.5, 0]),
    "max of NaN": (np.max, GAPPY, [np.nan] * 6),
    "rows of NaN": (lambda x: np.nansum(np.nanmax(x[:, None], 1)), GAPPY, [1, 0, 1, 1, 1, 0]),
    "median": (np.median, TIED, [0.5, 0, 0, 0, 0, 0.5]),
    "clip": (lambda x: np.clip(x, 0, 3).sum(), TIED, [1, 0.5, 0.5, 0.5, 0, 0.5]),
    "knots": (lambda x: np.interp(x, [-3, 0, 1, 3], [1, 7, 2, 8]).sum(), TIED, [3, 3, 3, -5, 2, -5]),
    "norm": (np.linalg.norm, [0.0, 0.0], [0, 0]),
    "std": (np.std, [2.0, 2.0], [0, 0]),
}


@pytest.mark.parametrize("name", KINKS)
def test_where_there_is_no_derivative(name):
    """As in JAX, but that a norm's is 0 at the origin, and not NaN."""
    function, x, want = KINKS[name]
    assert_close(interpreted(fusegl.grad(function))(np.array(x)), np.array(want, float))


def special_points(zeros, half, even, u):
    return np.sinc(zeros), (u * u) ** half, np.gradient(u, even)


def test_shaders_compute_them():
    check_derivatives(special_points, *arguments(special_points), run=as_shaders, order=1)
