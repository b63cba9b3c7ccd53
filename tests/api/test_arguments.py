"""Arguments, results, and when a call traces again."""

import dataclasses
import functools
import gc
import json
import math
import pickle
import weakref
from collections import namedtuple
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import fusegl
from tests.helpers import assert_same, check, normal, traces_of

X = normal(7)
Pair = namedtuple("Pair", "left right")


def counted(function, **options):
    """The jitted function, checked against the plain one at each call, and a list with an item per trace."""
    jitted = fusegl.jit(function, **options)
    traces = traces_of(jitted)
    return lambda *args, **kwargs: assert_same(
        jitted(*args, **kwargs), function(*args, **kwargs), 1e-6
    ), traces


def test_nested_arguments_and_results():
    def f(params, pair):
        y = params["layers"][0] * pair.left + params["bias"]
        return {"y": y, "more": [Pair(y > 0, None), "text", 3, pair.right * 2, np.float32(2), np.arange(3)]}

    check(f, {"layers": [X], "bias": np.float32(2)}, Pair(X + 1, 1.5))
    check(lambda x: None, X)
    check(lambda: 3)


def test_scalars_and_zero_dimensional_arrays_keep_their_kind():
    f = lambda x: (x + 1, np.where(x > 0, x, 0), x.astype(np.int8), x.copy(), np.isscalar(x))
    for x in (np.float32(2.5), np.array(2.5), np.bool_(True), np.uint64(7)):
        check(f, x)


def test_stand_ins_answer_isinstance():
    kinds = (np.ndarray, float, np.floating, int)
    check(lambda *args: [isinstance(arg, kind) for arg in args for kind in kinds], X, 1.0, np.float32(1), 1)


def test_a_new_float_traces_nothing():
    call, traces = counted(
        lambda x, rate, *, years: (x * np.exp(-rate) + rate**2 / years, math.atan(float(rate)) * 2, X * rate)
    )
    for rate in (0.5, -0.0, 3.25, np.inf):
        call(X, rate, years=rate + 1)
    assert len(traces) == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda s: int(3 * s),
        lambda s: 1 if s > 1 else 2,
        math.gamma,
        round,
        math.ceil,
        lambda s: len(f"{s}"),
        lambda s: len(str(np.float32(s))),
    ],
)
def test_a_float_whose_value_is_needed_joins_the_key(use):
    call, traces = counted(lambda x, s, free: x * use(s) + free)
    for s, free in [(0.5, 1.0), (2.25, 2.0), (0.5, 3.0), (2.25, 4.0)]:
        call(X, s, free)
    assert len(traces) == 2


def test_float_arithmetic_fails_as_in_python():
    f = fusegl.jit(lambda x, s: x * (1 / s) ** 0.5)
    f(X, 4.0)
    with pytest.raises(ZeroDivisionError):
        f(X, 0.0)
    assert f(X, -4.0).dtype.kind == "c"

    def careful(x, s):
        try:
            return x * (1 / s)
        except ZeroDivisionError:
            return x

    call, _ = counted(careful)
    for s in (0.0, 2.0, 0.0):
        call(X, s)


def test_the_key_goes_by_type_and_value():
    call, traces = counted(lambda x, n=2.0: np.copysign(x.astype(np.int8), n) if n != "a" else x * x)
    for n in (1, True, "a", 1, True, "a"):
        call(X, n)
    call(X)
    assert len(traces) == 4


def test_static_arguments():
    @dataclasses.dataclass(frozen=True)
    class Options:
        scale: float

    call, traces = counted(
        lambda x, sign, options: np.copysign(x, sign) * options.scale, static_argnames=("sign", "options")
    )
    call(X, 0.0, Options(2.0))
    call(X, -0.0, Options(2.0))
    call(X, -0.0, Options(2.0))
    call(X, sign=np.float32(-1), options=Options(3.0))
    assert len(traces) == 3
    with pytest.raises(TypeError, match="'sign' must be hashable"):
        call(X, X, Options(1.0))
    with pytest.raises(ValueError, match="typo"):
        fusegl.jit(lambda x: x, static_argnames="typo")
    with pytest.raises(fusegl.TraceError, match="static_argnames"):
        fusegl.jit(lambda x, options: x)(X, Box(1.0))


class Box:
    """Equal to any other that holds an equal value."""

    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value

    def __hash__(self):
        return hash(self.value)


@pytest.mark.parametrize(
    ("wrap", "unwrap"),
    [
        (lambda n: frozenset([n]), min),
        (lambda n: (frozenset([(n,)]),), lambda held: min(held[0])[0]),
        (lambda n: Box(Box(frozenset([n]))), lambda held: min(held.value.value)),
    ],
)
def test_equal_static_values_of_other_types_share_no_plan(wrap, unwrap):
    call, traces = counted(lambda x, held: x * unwrap(held), static_argnames="held")
    for number in (1, 1.0, True, 0.0, -0.0, 1):
        call(np.float16([3]) if number == 0 else np.array([True]), wrap(number))
    assert len(traces) == 5


def test_equal_static_values_that_read_differently_share_no_plan():
    call, traces = counted(lambda x, held: x * sum(map(ord, str(held))), static_argnames="held")
    pairs = Decimal("1.0"), Decimal("1.00"), frozenset([0, 8]), frozenset([8, 0])
    for held in (*pairs, np.timedelta64(1, "m"), np.timedelta64(60, "s"), *[Path("a")] * 2, Path("a")):
        call(X, held)
    assert len(traces) == 7


def test_functions_as_arguments_and_nested_jit():
    inner = fusegl.jit(lambda x: x * 2)
    check(lambda x, f, g: g(f(x)), X, np.negative, lambda x: inner(x) + 1, kernels=1)
    assert_same(fusegl.jit(lambda x, f: f(x))(X, inner), X * 2)


def test_a_function_that_keeps_retracing_warns_once():
    f = fusegl.jit(lambda x, sigma: x * int(sigma))
    with pytest.warns(RuntimeWarning, match="value of sigma") as caught:
        for sigma in range(30):
            f(X, float(sigma))
    assert [warning.filename for warning in caught] == [__file__]
    g = fusegl.jit(lambda x, step: np.tile(x, step + 1).cumsum())
    with pytest.warns(RuntimeWarning, match="'step' has a new value.* part of the cache key"):
        for step in range(10):
            g(X, step)


def test_methods():
    class Layer:
        def __init__(self, scale):
            self.scale = scale

        @fusegl.jit
        def forward(self, x):
            return x * self.scale

        @classmethod
        @fusegl.jit
        def double(cls, x):
            return x * 2

    for scale in range(3):  # an id may be reused
        assert_same(Layer(scale).forward(X), X * scale)
    layer = Layer(np.float32(4))
    assert_same(Layer.forward(layer, X), X * 4)
    assert_same(Layer.double(X), X * 2)
    assert len(layer.forward.lower(X).kernels) == 1
    alive = weakref.ref(layer)
    del layer
    gc.collect()
    assert alive() is None


def test_writes_to_arguments_reach_the_caller():
    def step(params, grads, rate):
        params["w"] -= rate * grads
        np.multiply(grads, 0, out=grads)
        return params["w"]

    check(step, {"w": X}, X + 1, 0.5)
    w = normal(10)
    view = w[::2]
    assert fusegl.jit(step)({"w": view}, np.ones(5, np.float32), 1.0) is view
    assert_same(w, normal(10) - np.float32([1, 0] * 5))


def test_an_alias_sees_a_write_and_a_copy_does_not():
    def f(a, b, scalar):
        alias, copy, old = a, a.copy(), scalar
        a += 1
        scalar += 1
        return alias * 1, copy, b * 1, old, scalar

    check(f, X, X, np.float32(1))
    check(f, X, X.copy(), np.float32(1))


def test_writes_that_cannot_match_numpy_are_refused():
    @fusegl.jit
    def f(a, b):
        a += 1
        return b * 1

    x = normal(8)
    with pytest.raises(fusegl.TraceError, match="shares memory"):
        f(x[1:], x[:-1])
    with pytest.raises(ValueError, match="read-only"):
        f(np.broadcast_to(x, (2, 8)), x + 1)
    assert_same(x, normal(8))
    with pytest.raises(fusegl.TraceError, match="changes a list, dict or dataclass"):
        fusegl.jit(lambda params: params.update(w=params["w"] + 1))({"w": X})


@pytest.mark.parametrize("size", [5, 1 << 18])
def test_results_are_the_callers_own(size):
    f = fusegl.jit(lambda x: (x.copy(), x * 1.0, x + 1, x + 1))
    x = normal(size)
    results = f(x)
    arrays = [x, *results]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    assert all(result.flags.writeable for result in results)
    kept = results[2][1:]
    del results, arrays
    for _ in range(3):
        f(x * 5)
    assert_same(kept, x[1:] + 1)


def test_a_float_that_only_c_code_or_a_cache_can_use():
    cached = functools.cache(lambda s: math.exp(s))
    call, _ = counted(lambda x, s: x * timedelta(hours=s).seconds * type(s)(2) * len(json.dumps(s)))
    other, _ = counted(lambda x, s: x * cached(s))
    for s in (0.5, 1.25, 0.5):
        call(X, s)
        other(X, s)


def test_a_method_behind_another_decorator():
    class Layer:
        scale = 3
        forward = fusegl.jit(lambda *args: args[1] * args[0].scale)

    assert_same(Layer().forward(X), X * 3)


@fusegl.jit
def decorated(x):
    return x + 1


def test_pickling():
    for function in (decorated, fusegl.jit(np.negative, precision=32)):
        assert_same(pickle.loads(pickle.dumps(function))(X), function(X))
    assert_same(np.asarray(pickle.loads(pickle.dumps(fusegl.to_device(X)))), X)
