"""An Array's operators, indexing and methods, against an ndarray's."""

import copy
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest

import fusegl
from fusegl import Array, to_device
from fusegl.api import array_calls
from fusegl.runtime.run.executable import Executable
from tests.compiling import GPU_LIKE
from tests.helpers import NO_DOUBLES, assert_same, device_with, normal
from tests.live.helpers import jit_everything

X, Y = normal(4, 4), normal(4, 4, seed=1)
N = np.arange(1, 17, dtype=np.int32).reshape(4, 4)


@pytest.fixture
def counts(monkeypatch):
    """How often shaders ran, a call went through the host, and one was traced."""
    counts = SimpleNamespace(shaders=0, host=0, traces=0)

    def count(holder, name, counter):
        original = getattr(holder, name)

        def counting(*args, **kwargs):
            vars(counts)[counter] += 1
            return original(*args, **kwargs)

        monkeypatch.setattr(holder, name, counting)

    count(Executable, "run", "shaders")
    count(array_calls, "_on_host", "host")
    count(array_calls, "trace", "traces")
    return counts


@pytest.fixture
def shaders(counts):
    yield
    assert counts.shaders and not counts.host


def assert_holds(got, want):
    if isinstance(want, tuple | list):
        assert type(got) is type(want)
        for pair in zip(got, want, strict=True):
            assert_holds(*pair)
    elif isinstance(want, np.ndarray | np.generic):
        assert type(got) is Array
        assert_same(np.asarray(got), np.asarray(want), rtol=1e-5, atol=1e-6)
    else:
        assert_same(got, want)


def compare(code, device=None):
    """Runs the statements on ndarrays and on Arrays; the last may be an expression. `host` is an ndarray."""
    *statements, last = code.split("; ")
    outcomes = []
    for convert in (np.copy, lambda x: to_device(x, device)):
        scope = {"np": np, "host": Y.copy(), "a": convert(X), "b": convert(Y), "n": convert(N)}
        exec("\n".join([*statements, f"result = {last}"]), scope)
        outcomes.append((scope["result"], scope["a"], scope["b"], scope["n"]))
    assert_holds(outcomes[1], outcomes[0])


def cases(text):
    return pytest.mark.parametrize(
        "code", [each.strip() for each in text.replace("\n", " ## ").split(" ## ") if each.strip()]
    )


@pytest.mark.parametrize("symbol", ["+", "-", "*", "/", "//", "%", "**", "@", "&", "|", "^", "<<", ">>"])
def test_arithmetic(symbol, shaders):
    x, host = ("n", "np.full((4, 4), 3, 'i4')") if symbol[0] in "&|^<>" else ("a", "abs(host)")
    compare(
        f"a = abs(a); h = {host}; "
        f"r = h {symbol} {x}, {x} {symbol} h; v = {x}; v {symbol}= h; r, v is {x}, {x}"
    )


@cases("""
    a == b, a != b, a < b, a <= b, a > b, a >= b ## 0.5 < a, host >= a, n == 3
    -a, +a, abs(a), ~n ## divmod(n, 3), divmod(50, n) ## 2 - a, 2.5 / a, a ** 2, 2 ** n
    np.float32(2) * a, n + np.int8(1) ## a + np.float32([1, 2, 3, 4]), [1, 2, 3, 4] - n
    n.astype('u1') + 250, (n > 3) + 1 ## a += a; a ## a @= b; a
    np.exp(a), np.maximum(host, a), np.modf(a) ## np.add.reduce(a), np.multiply.outer(n, n)
    np.add(host, 1, out=a) is a ## np.add(a, 1, out=b, where=a > 0) is b ## np.add.at(n, ([0, 0], 1), 5)
""")
def test_operators_and_ufuncs(code, shaders):
    compare(code)


@cases("""
    a.sum(), a.mean(0), a.max(axis=1, keepdims=True), a.std(), n.prod(1), a.argmin(), (a > 0).any()
    np.sum(a), np.mean(a, 0), np.clip(a, 0, 1), np.transpose(a), np.reshape(a, -1), np.argsort(a)
    a.astype('i2'), a.copy(), a.round(1), a.dot(b), a.cumsum(1), n.take(5), n.repeat(2), n.trace()
    a.sort(), b.fill(2.5), n.put(3, 0) ## a.astype('f4', copy=False) is a, a + 1 ## a.sum(0, None, b[0])
    a.T, a.swapaxes(0, 1), a.reshape(2, 8), a.reshape((8, 2), order='F')
    a[None].squeeze(), a.diagonal(1)
    [f(order) for f in (a.T.ravel, a.T.flatten, a.T[::2].ravel) for order in 'CFAK']
    a[1], a[-1, 2], a[1:], a[::-1, 1::2], a[..., None, 0], a[()], a[2:2] + 1, a[1][::-2][0]
    a[[0, 2]], a[n % 4, 1], a[:, np.array([3, 0])], a[a[0].argmax()], a[: n[0, 1]], a[n[0, 0] :, [1]]
    a[0] = 1; a[1, 2] = 7; a[2:, ::-1] = host[0]; n[0] = [4, 3, 2, 1]; n[1] = a[1]; None
    a[[0, 2]] = b[:2]; b[b > 0] = 0; n[n % 4, 0] = 3; None
    list(a), list(a[0]), list(reversed(n)) ## 3 in n, 99 in n
    float(a[0, 0]), int(n.sum()), 'abcd'[n[0, 1]], a.item(3), n.tolist(), complex(n[0, 0]), bool(n[0, 0])
    f'{a[0, 0]:.2f}', str(n), str(n.max()), round(a[1, 1])
""")
def test_indexing_and_methods(code, shaders):
    compare(code)


@cases("""
    a[1:] += 1; None ## a[0][1] = 5; None ## a.T[0] = 1; None ## v = a[1:]; v += 1; v
    v = a[1:]; before = v + 0; a *= 2; before, v ## v, w = a.T, a[0]; r = w + 0; v[0] = 9; r, v, w
    a.reshape(-1)[::5] = 0; b.ravel()[3] = 1; None ## a.T.reshape(-1)[0] = 9; b.flatten()[0] = 9; None
    a[1:] = a[:-1]; b[1:] += b[:-1]; None ## a[:] = a[::-1]; b.T[...] = b; n += n.T; None
    a[0].sort(), b[:, 1].fill(3), np.negative(n[0], out=n[1]) ## a[1:][[0, 2]] = 0; v = b.T; v[v > 0] = 0; v
    for row in a: row -= row.mean(); None ## v = a[1, 1, ...]; v += 1; v ## a[n[0, 0]][0] = 5; None
    a[0, 0], a[0, 1] = a[0, 1], a[0, 0]; s = a[1, 1]; s += 1; a[2, 2] += 1; s
    s = t = a.sum(); t += 1; u = s.reshape(1); u += 1; s, t
    c = a.copy(); v = a.reshape(-1); c += 1; v += 2; c, v
""")
def test_views_share_their_base_and_scalars_do_not(code, shaders):
    compare(code)


def test_views_on_each_kind_of_device(device, shaders):
    compare("a[1:, ::-2] += 1; a[0][1] = 5; a.T[2]", device)


def test_a_view_of_more_than_a_shader_can_reach(device):
    x = np.arange(1 << 19, dtype=np.int32).reshape(4, -1)
    a = to_device(x, device)
    a[1, :8] = x[1, :8] = -1
    assert_holds((a[:, 5], a), (x[:, 5], x))


@cases("""
    a[a > 0], a.nonzero(), a[host[0] > 0] ## a[a > 0] += 1; None ## v = a[1:]; v[v > 0] *= 2; v
    a == None, a != 'text' ## np.add.reduceat(n, [0, 2]) ## np.add.reduceat(n, [0, 2], out=n[:2]) ## a[[]]
""")
def test_what_has_no_shader_comes_back_as_an_array(code, counts):
    compare(code)
    assert counts.host


def test_float64_on_a_device_without_it(counts):
    compare("d = n / 3; d[1:] += 1; a += d; d, d[1, 1], n.mean()", device_with(NO_DOUBLES))
    assert counts.host


def test_what_no_array_can_hold_stays_on_the_host():
    a, masked = to_device(X), np.ma.masked_less(Y, 0)
    assert_same(a.astype(str), X.astype(str))
    for result in (a + masked, masked + a, np.add(a, masked)):
        assert_same(result.mask, masked.mask)


def test_ndarrays_are_written():
    a, host = to_device(X), Y.copy()
    same = host
    host += a
    assert host is same
    assert_same(host, Y + X)
    assert np.negative(a, out=host) is host
    assert_same(host, -X)
    np.negative(a, out=a)  # the same shapes, with a plan
    assert np.negative(a, out=host) is host
    assert_same(host, X)
    host[to_device([0, 1])] = a[0]
    np.add.at(host, 0, a[1])
    assert_same(host[:2], np.stack([-X[0] - X[1], -X[0]]))


@cases("""
    a + a[:3] ## n += 0.5 ## a & a ## n ** -1 ## n.astype('u1') + 300 ## a @ 2 ## a @= b[0] ## a + 'text'
    a[4] ## a[0, 0, 0] ## a[1.5] ## a[[9]] ## a[n] ## a[n] = 0 ## a[0] = b ## a[0, 0] = [1, 2]
    n[0] = 1 << 40
    a[::0] ## a[10**30] ## a.sum(2) ## a.reshape(3) ## float(a) ## bool(a) ## range(a[0, 0])
    iter(a.sum()) ## a.sum()[...] = 0 ## a.diagonal()[0] = 1 ## v = a.diagonal(); v += 1 ## hash(a)
    a[:0].max()
    with np.errstate(all='raise'): a / 0 ## del a[0] ## np.add(a, b, out=a.sum())
""")
def test_errors_are_numpys_and_change_nothing(code):
    with pytest.raises(Exception) as expected:
        exec(code, {"np": np, "a": X.copy(), "b": Y, "n": N.copy()})
    a, n = to_device(X), to_device(N)
    with pytest.raises(expected.type):
        exec(code, {"np": np, "a": a, "b": to_device(Y), "n": n})
    assert_holds((a, n), (X, N))


def test_a_result_past_the_limit_is_refused_at_once():
    a = to_device(np.ones(1 << 15, np.float32))
    with pytest.raises(fusegl.LimitError):
        a[:, None] * a


def test_two_devices_are_refused():
    with pytest.raises(fusegl.DeviceError, match="to_device"):
        to_device(X) + to_device(X, device_with(GPU_LIKE))


def test_new_numbers_and_indices_need_no_new_trace(counts):
    def step(a, i):
        a[i] = a[i - 1] * (i / 7) + i
        a[i, 0] = i
        a[i : i + 2] -= a[[0, 1], i % 2] + a.take(i)
        return a[a > 1e9], list(a), a.clip(i / 3, 99.5) ** (i / 9)

    x = normal(12, 2)
    a = to_device(x)
    assert_holds(step(a, 1), step(x, 1))
    before = counts.traces, fusegl.cache_info().programs
    for i in range(2, 10):
        assert_holds(step(a, i), step(x, i))
    assert (counts.traces, fusegl.cache_info().programs) == before


def test_many_shapes_give_no_warning_and_a_bounded_cache(monkeypatch, shaders):
    monkeypatch.setattr("fusegl.api.cache._KEYS", 4)
    for length in range(1, 70):
        assert_holds(-to_device(np.ones(length, np.int32)), np.full(length, -1, np.int32))
    assert len(array_calls._plans(operator.neg).entries()) == 4


def test_threads_write_their_own_rows(shaders):
    a = to_device(np.zeros((4, 4), np.int32))

    def work(i):
        for _ in range(20):
            a[i] += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert_holds(a, np.full((4, 4), 20, np.int32))


def test_numpy_reads_arrays_and_views():
    a = to_device(X)
    for ours, theirs in ((a, X), (a.T[1:], X.T[1:]), (a[0, 0], X[0, 0])):
        np.testing.assert_allclose(ours, theirs)
        np.testing.assert_array_equal(theirs, ours)
        assert np.allclose(ours, theirs) is True and np.array_equal(ours, theirs) is True
        for twin in (pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours), to_device(ours)):
            twin += 1
            assert_holds((twin, ours), (theirs + 1, theirs))
    assert_same(np.concatenate([a, a[:1]]), np.concatenate([X, X[:1]]))
    assert repr(a[0]).startswith("<Array float32[4] on ")


@pytest.mark.parametrize(
    "view",
    [
        *(np.ravel, np.fliplr, np.rot90, np.atleast_3d, np.matrix_transpose),
        lambda a: np.expand_dims(a=a, axis=0),
        lambda a: np.einsum("ii->i", a),
        lambda a: np.broadcast_arrays(Y, a)[1],
    ],
)
def test_a_write_to_numpys_view_of_a_copy_is_refused(view):
    got = view(to_device(X))
    assert_same(got, view(X))
    with pytest.raises(ValueError, match="read-only"):
        got[...] = 0


def test_numpys_functions_take_an_array_beside_another_packages():
    joined = np.concatenate([to_device(X), dask.array.from_array(Y)])
    assert_same(joined.compute(scheduler="sync"), np.concatenate([X, Y]))


def test_a_view_outlives_its_device():
    with fusegl.get_device(fusegl.get_device(), shaders="fragment") as device:
        a = to_device(X, device)
        view = a[1]
        assert_holds(view, X[1])
    assert_holds(view, X[1])
    view += 1
    assert_holds(a[:2], np.stack([X[0], X[1] + 1]))


def test_a_jitted_function_writes_through_a_view(shaders):
    @fusegl.jit
    def double(x):
        x *= 2

    a = to_device(X)
    double(a[1:])
    assert_holds(a, np.concatenate([X[:1], X[1:] * 2]))


def test_a_trace_sees_a_stand_in_for_a_captured_array(counts):
    a = to_device(X)
    row = a[0]
    f = fusegl.jit(lambda x: (a.T[1:] * 2).sum(0) + np.exp(row) * x, fullgraph=True)
    assert_same(f(Y), (X.T[1:] * 2).sum(0) + np.exp(X[0]) * Y, rtol=1e-5, atol=1e-6)
    assert counts.shaders and not counts.host
    a[...] = Y
    assert_same(f(Y), (Y.T[1:] * 2).sum(0) + np.exp(Y[0]) * Y, rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("default")
def test_a_live_call_uses_the_operators(shaders):
    def solve(a, host, log):
        while a.max() > 0.5:
            a[1:] *= 0.5
            a[0] = a[1]
            log.append(float(a.sum()))
        queued = host * 2
        return a + queued, (host + 1) * a, np.maximum(host - 1, a)

    a, x, ours, theirs = to_device(X), X.copy(), [], []
    assert_holds((jit_everything(solve)(a, Y, ours), a), (solve(x, Y, theirs), x))
    assert ours == pytest.approx(theirs, abs=1e-5) and ours


@pytest.mark.filterwarnings("default")
def test_a_jitted_function_writes_to_arguments_that_overlap(shaders):
    def f(x, y):
        x += 1
        y *= 2

    a, x = to_device(X), X.copy()
    with pytest.raises(fusegl.TraceError, match="shares memory"):
        fusegl.jit(f, fullgraph=True)(a, a[1:])
    fusegl.jit(f, fullgraph=True)(a[::2], a[1::2])
    jit_everything(f)(a, a[1:])
    f(x[::2], x[1::2])
    f(x, x[1:])
    assert_holds(a, x)


def test_a_scalar_from_a_jitted_function_never_changes(shaders):
    first = total = fusegl.jit(np.max)(to_device(X))
    total += 1
    assert_holds((first, total), (X.max(), X.max() + 1))
