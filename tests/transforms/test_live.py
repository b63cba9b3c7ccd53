"""Derivatives of functions that have no whole plan, and of those that have none at all."""

import io
import logging
import math
import pickle
import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.interpolate
import scipy.ndimage
import scipy.sparse
import scipy.stats

import fusegl
from fusegl import TraceError, grad, jvp, value_and_grad, vjp, vmap
from fusegl.ir.primitives import Stack
from tests.helpers import ran_as_shaders
from tests.transforms.helpers import assert_close, differences, normal, paired, plainly

pytestmark = [pytest.mark.filterwarnings("default"), pytest.mark.underflows]

X, V = normal(12), normal(12, seed=1)
FRAME = pd.DataFrame({"y": V, "group": np.arange(12) % 3})


@pytest.fixture(autouse=True)
def ordinary_defaults(monkeypatch):
    monkeypatch.delenv("FUSEGL_STRICT")


def branch(x):
    if x.sum() > 0 and abs(x).max() < 100:
        return np.sin(x).sum()
    return (x**3).sum()


def selection(x):
    kept = np.sort(np.sqrt(x[x > 0]))
    return (kept[1:] * kept[:-1]).sum() / len(kept)


def iteration(x):
    a = y = x * x + 1
    while True:
        new = (y + a / y) / 2
        if float(abs(new - y).max()) < 1e-9:
            return new.sum()
        y = new


def rounding(x):
    count, start = int(abs(x[0]) * 20) + 1, math.floor(abs(x[1]))
    if not np.isfinite(x).all() or math.isnan(x[0]):
        raise ValueError(f"{x} isn't finite")
    return (x[start : start + count] ** 2).sum() * round(x[2] * 5) + max(x[3], x[4], 0)


def groups(x):
    labels, count = scipy.ndimage.label(x > 0)
    means = [x[labels == label].mean() for label in np.unique(labels)]
    return sum(mean**2 for mean in means) * count + x[np.nonzero(x < 0)[0][-1]]


def other_packages(x):
    residual = (x - FRAME["y"].to_numpy()) * scipy.stats.norm.ppf(0.9)
    return (residual**2 * np.asarray(FRAME.groupby("group")["y"].transform("mean"))).sum()


def draws(x):
    generator = np.random.default_rng(0)
    order = np.arange(12)
    generator.shuffle(order)
    for _ in range(20):
        x = np.sin(x[order] + generator.normal(size=12) / 9)
    return x.sum() + 0 * time.time()


def loop_then_branch(x):
    for _ in range(5000):
        x = x + np.sin(x) / 5000
    return x.max() if x[0] > 0 else x.min()


def handles_errors(x):
    try:
        return x[x > 100].max()
    except ValueError:
        return (x * x).sum()


def vectorized(x):
    return np.vectorize(lambda r: r * r / 2 if r < 0.2 else np.sin(r))(x).sum()


def likelihood(x):
    normal = scipy.stats.norm(x[0], np.exp(x[1]))
    counts = scipy.stats.poisson.logpmf(np.arange(12), np.exp(x))
    return (normal.logpdf(V) + normal.cdf(x) + counts).sum() + scipy.ndimage.center_of_mass(x * x)[0]


def watches_for_errors(x):
    with np.errstate(all="raise"):
        try:
            return np.log(x).sum()
        except FloatingPointError:
            return np.log(x * x).sum()


def generates(x):
    def parts():
        for start in range(0, 12, 4):
            if x[start] > 0:
                yield x[start : start + 4]

    return sum((part**2).sum() for part in parts()) + x[0]


@pytest.mark.parametrize(
    "function",
    [
        branch,
        selection,
        iteration,
        rounding,
        groups,
        other_packages,
        draws,
        vectorized,
        likelihood,
        watches_for_errors,
        handles_errors,
        generates,
    ],
)
def test_the_gradient_of_a_live_function(function):
    both = value_and_grad(function)
    for x in (X, -X + V / 9):
        value, gradient = both(x)
        assert type(value) is np.float64
        assert_close(value, plainly(function, x))
        change = differences(function, (x,), (V,))
        assert_close(paired(gradient, V)[0], change)
        assert_close(jvp(function, (x,), (V,))[1], change)
        assert_close(vjp(function, x)[1](2.0), 2 * gradient)
    assert both.explain(X).breaks


@pytest.mark.parametrize("function", [branch, selection])
def test_higher_orders(function):
    gradient = grad(function)
    want = differences(gradient, (X,), (V,))
    assert_close(jvp(gradient, (X,), (V,))[1], want)
    assert_close(grad(lambda x: gradient(x) @ V)(X), want)


def test_shaders_do_the_work_and_later_calls_share_them():
    x, gradient = np.float32(normal(300_000)), grad(branch)
    x -= x.mean() - 1
    first, second = (gradient.explain(each).plans for each in (x, x + 1))
    assert first and all(map(ran_as_shaders, first))
    assert [plan.kernels[0] for plan in first] == [plan.kernels[0] for plan in second]
    assert_close(gradient(x), np.cos(x), 1e-5)
    assert_close(gradient(-x), 3 * x * x, 1e-5)
    assert type(gradient(fusegl.to_device(x))) is fusegl.Array


def test_a_loop_before_a_branch_stays_rolled():
    plan = grad(loop_then_branch).explain(np.float32(X)).plans[-1]
    assert any(isinstance(node.op, Stack) for node in plan._trace.graph.nodes)


def test_a_jitted_function_may_call_one():
    def descend(x):
        for _ in range(3):
            x = x - 0.1 * grad(branch)(x)
        return x

    assert_close(fusegl.jit(descend)(X), descend(X))


@dataclass
class Log:
    losses: list = field(default_factory=list)


class Model:
    def __init__(self):
        self.calls, self.log, self.buffer = 0, Log(), np.zeros(12)

    def loss(self, x):
        global LAST
        self.calls += 1
        self.buffer[1:] = x[:-1] * self.calls
        self.state = Log([(x * 2, "twice")])
        LAST = loss = (self.buffer**2).sum()
        self.log.losses.append({"loss": float(loss), "raw": loss})
        print(f"{loss:.3f}", "%.1f" % loss, x[:2], loss.item())  # noqa: UP031
        logging.getLogger("model").warning("loss %s", loss)
        return loss


def test_side_effects_happen_once_and_leave_real_values(capsys, caplog):
    plain, model = Model(), Model()
    wanted = [plain.loss(X), plain.loss(V)]
    printed, logged = capsys.readouterr().out, caplog.messages.copy()
    gradient = grad(model.loss)
    gradient(X)
    assert_close(gradient(V), np.append(8 * V[:-1], 0))
    assert (capsys.readouterr().out, caplog.messages[2:], model.calls) == (printed, logged, 2)
    assert model.log == plain.log
    assert [type(value) for value in model.log.losses[0].values()] == [float, np.float64]
    assert (type(LAST), LAST) == (np.float64, wanted[1])
    np.testing.assert_array_equal(model.buffer, plain.buffer, strict=True)
    np.testing.assert_array_equal(model.state.losses[0][0], 2 * V, strict=True)


def test_an_error_comes_after_the_side_effects_before_it():
    seen = []

    def function(x):
        seen.append(x * 2)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        grad(function)(X)
    np.testing.assert_array_equal(seen, [X * 2])


def test_a_pullback_does_not_draw_again():
    generator = np.random.default_rng(0)
    value, pullback = vjp(lambda x: x * generator.normal(size=12), X)
    assert_close(pullback(X)[0], value)


twice = fusegl.elementwise("x", "return 2.0 * x;", name="twice")
SPARSE = scipy.sparse.eye_array(12, format="csr")


def into_a_buffer(x):
    out = np.zeros(12)
    scipy.ndimage.spline_filter1d(x, output=out)
    return out.sum()


LOST = {
    "float": lambda x: float(x[0]) * x[1],
    "float alone": lambda x: float(x.sum()),
    "item": lambda x: x.sum().item() + x[0],
    "tolist": lambda x: sum(x.tolist()),
    "math": lambda x: math.exp(x[0]) + x[1],
    "polyfit": lambda x: np.polyfit(V, x, 1)[0],
    "unique": lambda x: np.unique(x).sum(),
    "sparse": lambda x: (SPARSE @ x).sum(),
    "pandas": lambda x: pd.Series(x).sum(),
    "a spline": lambda x: scipy.interpolate.CubicSpline(np.arange(12), x)(0.5) * x[0],
    "a callback": lambda x: scipy.integrate.quad(lambda t: t * x[0], 0, 1)[0] + x[1],
    "a buffer": into_a_buffer,
    "a pickle": lambda x: pickle.loads(pickle.dumps(x)).sum(),
    "bytes": lambda x: np.frombuffer(x.tobytes()).sum(),
    "text": lambda x: float(f"{x[0]}") * x[1],
    "a file": lambda x: (np.save(file := io.BytesIO(), x), file.seek(0), np.load(file).sum())[2],
    "records": lambda x: ((table := np.zeros(12, [("x", float)])).__setitem__("x", x), table["x"].sum())[1],
    "an iterator": lambda x: np.fromiter(iter(x), float).sum(),
    "GLSL": lambda x: twice(x.astype(np.float32)).sum(),
}


@pytest.mark.parametrize("name", LOST)
def test_a_derivative_is_never_silently_zero(name):
    code = LOST[name].__code__
    line = code.co_firstlineno + 2 * (name == "a buffer")
    with pytest.raises(TraceError, match=rf"test_live.py:{line}\b"):
        grad(LOST[name])(X)
    with pytest.raises(TraceError, match=rf"test_live.py:{line}\b"):
        jvp(LOST[name], (X,), (V,))


@pytest.mark.parametrize("name", ["float", "math", "polyfit", "sparse", "GLSL"])
def test_such_code_may_stand_beside_the_derivatives_way(name):
    other = LOST[name]
    gradient, aux = grad(lambda x: ((x * other(V)).sum() * (other(x) > -1e9), other(x)), has_aux=True)(X)
    assert_close((gradient, aux), (np.full(12, other(V)), other(X)))


def test_vmap_may_branch_on_what_the_rows_share():
    def scaled(row, shared):
        return row * 2 if shared.sum() > 0 else -row

    rows = normal(3, 12)
    assert_close(vmap(scaled, (0, None))(rows, abs(X)), rows * 2)
    assert_close(vmap(scaled, (0, None))(rows, -abs(X)), -rows)


@pytest.mark.parametrize("function", [branch, selection, iteration, rounding, grad(branch)])
def test_vmap_refuses_a_function_that_needs_a_rows_values(function):
    with pytest.raises(TraceError, match=r"(vmap|shape depends on the data)(.|\n)*test_live.py"):
        vmap(function)(normal(3, 12))


def test_vmap_refuses_a_draw_that_all_rows_would_share():
    generator = np.random.default_rng(0)
    with pytest.raises(TraceError, match="same random draw"):
        vmap(lambda x: x + generator.normal())(X)


def test_what_a_dataclass_derives_from_its_fields_is_refused():
    @dataclass
    class Noise:
        sigma: float

        def __post_init__(self):
            self.variance = self.sigma**2

    with pytest.raises(TypeError, match=r"Noise\.variance"):
        grad(lambda noise: noise.variance)(Noise(3.0))


def test_a_masked_array_is_refused():
    with pytest.raises(TraceError, match="MaskedArray"):
        grad(lambda x, data: (x * data).sum())(X, np.ma.masked_less(V, 0))


def test_fullgraph_still_demands_one_plan():
    with pytest.raises(TraceError, match="can't branch"):
        grad(fusegl.jit(branch, fullgraph=True))(X)


def test_a_function_without_source():
    scope = {"np": np}
    exec(
        "def f(x):\n  print(x[0])\n  return (x[x > 0][: int(x[2] * 5)] ** 2).sum() if x[0] > 0 else x[0]",
        scope,
    )
    assert_close(grad(scope["f"])(X), 2 * X * np.isin(np.arange(12), [0, 2, 3]))
