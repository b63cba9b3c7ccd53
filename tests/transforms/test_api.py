"""What the transformations take and give, and what they refuse."""

import dataclasses
import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import fusegl
from fusegl import TraceError, grad, jvp, value_and_grad, vjp, vmap
from tests.helpers import assert_same, normal, ran_as_shaders, traces_of
from tests.transforms.helpers import interpreted

X, ROWS = normal(5), normal(3, 5, seed=1)


def squares(x):
    return (x * x).sum()


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    gain: float


class Pair(NamedTuple):
    first: np.ndarray
    second: None


def test_the_gradient_fuses_like_anything_else():
    gradient = grad(lambda x: np.tanh(x).sum())
    assert_same(gradient(X), 1 / np.cosh(X) ** 2, 1e-5)
    plan = gradient.lower(X)
    assert len(plan.kernels) == 1
    assert ran_as_shaders(plan)


def test_containers_and_floats_keep_their_types():
    def loss(model, x):
        layer, (pair,) = model["layer"], model["rest"]
        return (layer.weights * x).sum() * layer.gain + pair.first**2

    gradient = grad(loss)
    traces = traces_of(gradient)
    for gain in (2.0, 3.0):
        got = gradient({"layer": Layer(X, gain), "rest": [Pair(np.float32(4), None)]}, X)
        assert_same(got["layer"].weights, gain * X, 1e-6)
        assert type(got["layer"].gain) is float
        assert got["layer"].gain == pytest.approx(squares(X))
        assert_same(got["rest"], [Pair(np.float32(8), None)])
    assert len(traces) == 1


def test_argnums_and_aux():
    def loss(a, b, scale=2):
        return (a * b).sum() * scale, {"product": a * b, "name": "loss"}

    (value, aux), (of_b, of_a) = interpreted(value_and_grad(loss, (-1, 0), has_aux=True))(X, ROWS[0])
    assert_same((value, of_a, of_b), (2 * (X * ROWS[0]).sum(), 2 * ROWS[0], 2 * X), 1e-6)
    assert_same(aux, {"product": X * ROWS[0], "name": "loss"})
    of_a, aux = grad(loss, has_aux=True)(X, X, scale=3)  # the same array twice is two variables
    assert_same(of_a, 3 * X)


def test_writes_do_not_reach_the_caller():
    def loss(x, scratch):
        x *= 3
        scratch[:] = x
        return squares(scratch)

    x, scratch, rows = X.copy(), np.zeros_like(X), ROWS.copy()
    assert_same(grad(loss)(x, scratch), 18 * X, 1e-6)
    assert_same(vmap(loss, (0, None))(rows, scratch), 9 * (ROWS**2).sum(1), 1e-6)
    assert_same((x, scratch, rows), (X, np.zeros_like(X), ROWS))


def test_higher_orders():
    assert interpreted(grad(grad(grad(np.sin))))(0.5) == pytest.approx(-math.cos(0.5))
    hessian = lambda x: vmap(lambda v: jvp(grad(lambda y: y.prod()), (x,), (v,))[1])(np.eye(3))
    assert_same(interpreted(hessian)(np.array([2.0, 0, 5])), np.array([[0.0, 5, 0], [5, 0, 2], [0, 2, 0]]))


def test_an_inner_derivative_does_not_confuse_its_variable_with_an_outer_one():
    assert interpreted(grad(lambda x: x * grad(lambda y: x + y)(x)))(3.0) == 1
    assert interpreted(lambda x: x + grad(lambda y: y**3)(2.0))(1.0) == 13


def test_a_pullback_is_of_the_call_that_made_it():
    scale, x = X.copy(), X.copy()
    (value, _), pullback, aux = vjp(lambda x, y: ((x * x * scale, y), "aux"), x, X[0], has_aux=True)
    x[:], scale[:] = 0, 0
    assert_same((value, aux), (X * X * X, "aux"), 1e-6)
    for cotangent in ROWS:
        assert_same(pullback((cotangent, 2.0)), (2 * X * X * cotangent, np.float32(2)), 1e-6)
    assert_same(vmap(pullback)((np.eye(5, dtype="f4"), X))[0], np.diag(2 * X * X), 1e-6)


def test_jvp_and_vjp_of_a_function_alone_keep_their_plans():
    forward, backward = jvp(np.sin), vjp(np.sin)
    traces = traces_of(forward)
    for row in ROWS:
        assert_same(forward((row,), (X,)), (np.sin(row), np.cos(row) * X), 1e-5)
        assert_same(backward(row)[1](X), (np.cos(row) * X,), 1e-5)
    assert len(traces) == 1


def test_a_new_gradient_at_each_call_compiles_once():
    grad(squares)(X)
    assert grad(squares).lower(X).kernels[0] is grad(squares).lower(X).kernels[0]


def test_axes():
    def function(layer, x, *, shift):
        return {"sum": layer.weights @ x + shift, "both": (x * layer.gain, layer.weights)}

    batched = vmap(function, (Layer(None, 0), -1), {"sum": 0, "both": (1, None)})
    got = batched(Layer(X, X[:3]), ROWS.T, shift=X[2:])
    assert_same(got, {"sum": ROWS @ X + X[2:], "both": (ROWS.T * X[:3], X)}, 1e-5)
    assert_same(interpreted(vmap(lambda x: (2.0, x.sum())))(ROWS[:0]), (np.zeros(0), np.zeros(0, "f4")))
    outer = vmap(vmap(np.subtract, (None, 0)), (0, None))
    assert_same(interpreted(outer)(X, X), np.subtract.outer(X, X))


def test_a_jitted_functions_options_carry_over():
    function = fusegl.jit(lambda x, power: (x**power).sum() * 2, static_argnames="power", fuse=False)
    assert len(value_and_grad(function).lower(X, 2.0).kernels) > 2
    assert_same(grad(function)(X, 2.0), 4 * X, 1e-6)


def test_arrays_stay_on_the_device():
    got = grad(squares)(fusegl.to_device(X))
    assert type(got) is fusegl.Array
    assert_same(np.asarray(got), 2 * X)


def test_it_can_be_pickled():
    assert_same(pickle.loads(pickle.dumps(vmap(grad(squares))))(ROWS), 2 * ROWS)


def test_a_global_that_changes_counts():
    state = {"scale": 2}
    gradient = grad(lambda x: x.sum() * state["scale"])
    gradient(X)
    state["scale"] = 5
    assert_same(gradient(X), np.full_like(X, 5))


def test_checks_hold_for_every_row_and_only_for_those():
    pick = vmap(lambda row, i: row[i])
    assert_same(pick(ROWS, np.array([4, 0, -1])), ROWS[[0, 1, 2], [4, 0, -1]])
    with pytest.raises(IndexError):
        pick(ROWS, np.array([0, 0, 5]))
    with pytest.raises(IndexError):
        grad(lambda x, i: x[i].sum())(X, np.array([0, 5]))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: grad(np.sin)(X), TypeError, r"real scalar, and this one returns float32\[5\]"),
        (lambda: grad(lambda x: x[:1])(X), TypeError, r"returns float32\[1\]"),
        (lambda: grad(lambda x: x.sum() * 1j)(X), TypeError, "returns complex64"),
        (lambda: grad(np.argmax)(X), TypeError, "returns int64"),
        (lambda: grad(lambda x: None)(X), TypeError, "returns None"),
        (lambda: grad(lambda x: (x[0], x[1]))(X), TypeError, "a tuple.*has_aux"),
        (lambda: grad(squares, has_aux=True)(X), TypeError, "has to be a pair"),
        (lambda: grad(squares)(np.arange(3)), TypeError, r"x is int64\[3\]"),
        (lambda: grad(squares)(3), TypeError, "x is a Python int"),
        (lambda: grad(lambda p: p.gain)(Layer(X, 2)), TypeError, r"p\.gain is a Python int"),
        (lambda: grad(squares, 1)(X), TypeError, r"arguments \[1\], and the call has 1"),
        (lambda: grad(squares, (0, -1))(X), ValueError, "twice"),
        (lambda: grad(X), TypeError, "takes a function"),
        (lambda: jvp(squares, X, X), TypeError, "as tuples"),
        (lambda: jvp(squares, (X,), (X, X)), TypeError, r"expected tangents\[0\], and"),
        (lambda: jvp(squares, (X,), (ROWS,)), ValueError, r"tangents\[0\] has to be float32\[5\]"),
        (lambda: vjp(np.sin, X)[1](1.0), ValueError, r"cotangent has to be float32\[5\]"),
        (lambda: vmap(np.add)(X, ROWS), ValueError, "has 5.*has 3"),
        (lambda: vmap(np.add)(X, 2.0), ValueError, "None in in_axes"),
        (lambda: vmap(np.add, (0,))(X, X), ValueError, "in_axes has 1 items"),
        (lambda: vmap(squares, None)(X), ValueError, "no argument is mapped"),
        (lambda: vmap(squares, 2)(ROWS), ValueError, "axis 2 of x, which has 2 axes"),
        (lambda: vmap(squares, "0"), TypeError, "ints or None"),
        (lambda: vmap(squares, 0, None)(ROWS), ValueError, "depends on a mapped"),
        (lambda: vmap(squares, 0, 1)(ROWS), ValueError, "only 1 axes"),
        (lambda: vmap(lambda x: x if x[0] > 0 else -x)(ROWS), TraceError, r"under vmap(.|\n)*test_api.py"),
    ],
)
def test_a_bad_call_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_rows_may_not_write_to_what_they_share():
    def total(rows):
        shared = np.zeros(5)
        vmap(lambda row: np.add(shared, row, out=shared))(rows)
        return shared

    with pytest.raises(TraceError, match="all rows share"):
        fusegl.jit(total)(ROWS)
