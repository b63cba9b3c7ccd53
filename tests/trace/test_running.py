"""What sums and products keep of NumPy's order, from left to right."""

from itertools import permutations

import numpy as np
import pytest

import fusegl
from fusegl.ir.primitives import LONGEST_REDUCTION
from tests.helpers import assert_same, check, normal
from tests.precision import FLOATS

WIDE = FLOATS[1:]


def sparse(shape, dtype, seed=0):
    """Of very different sizes, and mostly zero."""
    random = np.random.default_rng(seed)
    return (np.exp(random.normal(0, 2, shape)) * (random.random(shape) < 0.4)).astype(dtype)


def assert_follows_its_terms(sums, terms, axis=-1):
    steps, terms = np.diff(np.moveaxis(sums, axis, -1)), np.moveaxis(terms, axis, -1)[..., 1:]
    assert (steps[terms == 0] == 0).all()
    assert (np.sign(steps) * np.sign(terms) >= 0).all()


def test_a_running_sum_never_steps_against_its_term(device):
    x = sparse((2, 5003), np.float32)
    x[1] *= np.sign(normal(5003))
    sums = fusegl.jit(lambda x: x.cumsum(1), device=device)(x)
    assert_follows_its_terms(sums, x)
    assert_same(sums, x.cumsum(1, np.float64).astype(np.float32), rtol=1e-6, atol=2e-3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("shape", "axis"), [((300, 7), 1), ((131, 9), 0), ((3, 600, 2), 1)])
def test_on_any_axis_and_of_computed_terms(dtype, shape, axis):
    x = sparse(shape, dtype)
    assert_follows_its_terms(fusegl.jit(lambda x: np.nancumsum(x * 0.3, axis))(x), x, axis)


def test_sampling_draws_no_item_of_probability_zero():
    @fusegl.jit
    def draw(weights, u):
        edges = np.cumsum(weights)
        return np.searchsorted(edges, edges[:-1], side="right"), np.digitize(u * edges[-1], edges)

    weights = np.append(sparse(3000, np.float32), np.float32(1))
    for drawn in draw(weights, np.linspace(0, 0.99, 999, dtype=np.float32)):
        assert weights[drawn].all()


def test_a_gradient_on_uneven_gaps_keeps_an_infinity():
    values, positions = np.float32([1, 2, np.inf, 3, 4, 5]), np.float32([0, 1, 3, 4, 7, 8])
    assert np.isinf(check(np.gradient, values, positions, rtol=1e-6)[1:4]).all()


def test_a_survival_curve_never_rises():
    chances = 1 - sparse(3000, np.float32) / 1e4
    assert_follows_its_terms(check(np.cumprod, chances, rtol=1e-4), chances - 1)


def test_a_zero_dimensional_out_is_refused_as_numpy_does():
    with pytest.raises(ValueError, match="shape"):
        fusegl.jit(lambda x: np.cumsum(x, 0, out=x))(np.array(3, np.float32))
    with pytest.raises(ValueError, match="shape"):
        fusegl.jit(lambda x, out: np.maximum.accumulate(x, out=out))(normal(1), np.array(3, np.float32))


def extremes(dtype, length):
    """Rows of ones, with factors in them that some groupings take out of range, in every order."""
    huge = dtype.type(1e30 if dtype == np.float32 else 1e250)
    sets = [(1 / huge, 3, huge, huge), (huge, -3, 1 / huge, 1 / huge)]
    sets += [(huge, -huge, 0, 2), (1 / huge, 1 / huge, np.inf, -2), (huge, huge, np.nan, 0)]
    rows = np.array([each for factors in sets for each in permutations(factors)], dtype)
    x = np.ones((len(rows), length), dtype)
    x[:, [0, length // 3, length // 2, -1]] = rows
    return x


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("length", [4, 13, 601])
def test_products_overflow_and_vanish_where_numpys_do(dtype, length):
    check(lambda x: (x.prod(1), x.cumprod(1)), extremes(dtype, length), rtol=1e-6)


def test_a_product_has_numpys_very_bits(device):
    x = 1 + normal(3, 1001) / 9
    check(lambda x: (x.prod(1), x.prod(), np.prod(x, 0, initial=0.3, where=x > 1)), x, device=device)


@pytest.mark.slow
def test_a_product_too_long_for_one_loop():
    check(lambda x: x.prod(1), extremes(np.dtype(np.float32), LONGEST_REDUCTION + 9)[::3], rtol=1e-6)


def test_many_factors_that_nearly_cancel():
    x = np.tile(np.float32([2.0**100, 2.0**-100, 2.0**-100, 2.0**100, 1.0001]), 2000)
    check(lambda x: (x.prod(), x.cumprod()), x, rtol=1e-4)


def test_a_product_recovers_from_being_subnormal(device):
    x = np.float32([[1e-20, 1e-20, 1e30, 1e10], [1e-20, -1e-21, -3e30, 1e10], [1e-30, 1e-30, 1e30, 1e30]])
    check(lambda x: x.prod(1), x, device=device)
    check(lambda x: x.cumprod(1), x, rtol=1e-4, atol=1e-38, device=device)


def test_the_initial_value_comes_first():
    check(lambda x: x.prod(initial=1e-30), np.float32([1e30, 1e30]))


def test_a_zero_ends_a_product_that_would_overflow():
    check(lambda x: (x.prod(), x.cumprod()), np.arange(1000, dtype=np.float32), rtol=0)


@pytest.mark.parametrize("dtype", WIDE)
def test_repeated_factors_meet_their_element_in_range(dtype):
    huge = 1e30 if dtype == np.float32 else 1e250
    x, factors = np.array([1 / huge, 5, huge], dtype), np.array([huge, 1 / huge] * 2, dtype)
    check(lambda x, at, by: np.multiply.at(x, at, by), x, np.array([0, 2, 0, 2]), factors, rtol=1e-6)
