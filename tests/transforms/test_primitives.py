"""Each primitive's rules, through the NumPy code that leads to it."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fusegl
from tests.transforms.helpers import (
    as_shaders,
    check_derivatives,
    check_transforms,
    check_vmap,
    complex_normal,
    interpreted,
    normal,
)

X, Y, V, W = normal(4, 5), normal(4, 5, seed=1), normal(9, seed=2), normal(4, seed=3)
CUBE, Z, ZV = normal(3, 4, 5, seed=4), complex_normal(4, 5), complex_normal(9, seed=1)
ZEROS = np.array([[2, 0, 3, 4, 5], [0, 1, 0, 2, 3], [1.5, 2, 3, 4, 0], [0, 0, 0, 1, 2]])
REPEATS = np.array([0, 3, 3, 1, 0, 3, 2, -1, 1])


def written(x, y):
    x[1:3, ::2] = y[:2, :3] * x[:2, :3]
    x[::-1, 0] += y[:, 1]
    x.T[1] *= y[:, 0]
    x.reshape(-1)[3:17:4] = y[0, 0]
    np.fill_diagonal(x, y[1, :4])
    return x


def assigned(x, v):
    x[REPEATS, REPEATS] = v
    x[REPEATS, 1] = v[0]
    return x


def masked(x, y):
    x[x > 0] = np.log(x[x > 0]) * y[x > 0]
    np.sqrt(y, out=x, where=y > 0.5)
    return x, np.sqrt(y[y > 0]).sum(), y[y < 0].max(), y[x > 0].mean()


def scattered(ufunc):
    def function(x, v):
        ufunc.at(x, REPEATS, v[:, None] * np.arange(1, 6))
        ufunc.at(x, (REPEATS, REPEATS[::-1]), v)
        return x

    return function


def at_an_index(x, y):
    i = y[:, 0].argmax()
    x[i, 1:] = x[i, :-1] * y[i, 2]
    return x, y[:, i], sliding_window_view(y, 2, 1)[i]


def parts(z, x):
    z.real *= x
    z.imag[1:] = x[:-1] ** 2
    return z, z.view(float)[:, ::3], np.angle(z), x * z.conj()


CASES = {
    "broadcasts": (lambda x, w: x * w[:, None] + w[0] - x[0] / x[:, :1], X, W),
    "slices": (lambda x: (x[1:, ::2], x[::-1, 3], x[2, 1], x[-1:0:-2, 4:0:-3], x[:0]), X),
    "transposes": (lambda x: (x.transpose(2, 0, 1).reshape(6, 10)[1::2], x.reshape(-1)[5:50].reshape(5, 9)[:, 2:]), CUBE),
    "diagonals": (lambda x: (np.diagonal(x, 1), np.trace(x), np.diag(x[0]), np.tril(x)), X),
    "windows": (lambda x: [sliding_window_view(x, (2, 3))[::i, ::j] for i, j in [(1, 1), (2, 2), (-1, 3)]], normal(6, 9)),
    "pads": (lambda x: [np.pad(x, (2, 3), mode) for mode in ("constant", "edge", "reflect", "wrap")], X),
    "long pads": (lambda w: np.pad(w, 30, "symmetric"), W),
    "repeats": (lambda x: (np.roll(x, (1, 2), (0, 1)), np.roll(x, 3), np.tile(x, (2, 3)), x.repeat(3, 1)), X),
    "joins": (lambda x, y: (np.concatenate([x, y * x]), np.stack([x, y, x], -1)), X, Y),
    "writes": (written, X, Y),
    "repeated writes": (assigned, X, V),
    "masks": (masked, X, Y),
    "gathers": (lambda x: (x[REPEATS], x[:, REPEATS], x[REPEATS, REPEATS], x[REPEATS, 1:3], x[[[0], [0]], [1, 1]]), X),
    "data as indices": (lambda x, y: np.take_along_axis(x, y.argsort(1) // 2, 1), X, Y),
    "an index": (at_an_index, X, Y),
    **{f"{each.__name__}.at": (scattered(each), X, V) for each in (np.add, np.multiply, np.maximum, np.fmin)},
    "multiply.at with zeros": (scattered(np.multiply), ZEROS, V * (V > -0.5)),
    "bincount": (lambda v: np.bincount(REPEATS % 4, v * v, 6), V),
    "sums": (lambda x: (x.sum(), x.mean((0, 2)), x.std(1), x.sum(where=x > 0)), CUBE),
    "extremes": (lambda x: (x.max(), x.min((0, 2)), np.nanmax(x, 1), np.ptp(x, 0)), CUBE),
    "other reductions": (lambda x: [each.reduce(x, 1) for each in (np.logaddexp, np.hypot, np.subtract)], X),
    "products": (lambda x: (x.prod(0), x.prod(1), x[0].prod()), ZEROS),
    "cumulative products": (lambda x: (x.cumprod(0), x.cumprod(1)), ZEROS),
    "cumulative": (lambda x: [each.accumulate(x, 1) for each in (np.add, np.maximum, np.fmin, np.logaddexp, np.hypot)], X),
    "sorts": (lambda x: (np.sort(x), np.sort(x, 0), np.median(x, 1), np.percentile(x, [20, 75])), X),
    "a partition": (lambda v: np.partition(v, 3)[3] * np.partition(v, 3)[:3].sum(), V),
    "argpartition": (lambda v: np.sort(v[np.argpartition(v, 3)[:3]]), V),
    "interp": (lambda v, w: np.interp(v, np.arange(4) - 1.5 + w / 9, w), V, W),
    "matmul": (lambda x, y: (x @ y.T, x[0] @ y[1], x[:, 0] @ y, np.outer(x[0], y[0])), X, Y),
    "stacks of products": (lambda a, x: (a @ x.T, a[:1] @ a.transpose(0, 2, 1)), CUBE, X),
    "einsum": (lambda a, x: (np.einsum("ijj,jk,l->ik", a[..., :4], x, x[0]), np.einsum("ij,ij->j", x[:1], x)), CUBE, X),
    "convolve": (lambda v, w: [np.convolve(v, w, mode) for mode in ("full", "same", "valid")], V, W),
    "complex parts": (parts, Z, X),
    "complex products": (lambda z, x: (z @ z.conj().T, x @ z.T, z.prod(0), z.cumsum(1), np.vdot(z, z)), Z, X),
    "complex correlation": (lambda z, w: np.correlate(z, w * z[:4], "same"), ZV, W),
    "complex moves": (lambda z, v: (written(z, z * z), assigned(z.copy(), v), z[REPEATS]), Z, ZV),
    "fft": (lambda z: (np.fft.fft(z, 7), np.fft.ifft2(z, norm="ortho"), np.fft.fft(z, axis=0, norm="forward")), Z),
    "real fft": (lambda x: (np.fft.rfft(x), np.fft.rfft(x, axis=0), np.fft.rfft2(x.T, norm="ortho")), X),
    "inverse real fft": (lambda z: (np.fft.irfft(z), np.fft.irfft(z, 9), np.fft.irfft2(z), np.fft.hfft(z)), Z),
}  # fmt: skip
ON_EVERY_RUN = ("writes", "gathers", "windows")


@pytest.mark.parametrize("name", CASES)
def test_the_rules(name):
    check_transforms(*CASES[name])


@pytest.mark.underflows
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ON_EVERY_RUN)) for name in CASES]
)
def test_shaders_compute_them(name):
    check_transforms(*CASES[name], run=as_shaders, order=1)


@pytest.mark.underflows
def test_on_each_class_of_device(device):
    def function(x, v):
        x[REPEATS, 1] = v
        return np.cumsum(sliding_window_view(x, 2, 1)[REPEATS].max(-1) @ x[:, 1:], 0)

    check_derivatives(function, X, V, run=lambda f: as_shaders(f, device=device), order=1, tolerance=2e-3)


@pytest.mark.parametrize("name", ["repeated writes", "an index", "add.at", "sorts", "convolve", "matmul"])
def test_derivatives_and_batches_nest_either_way(name):
    function, *args = CASES[name]
    rows = [np.stack([arg, arg + normal(*arg.shape, seed=7) / 9]) for arg in args]
    batched = fusegl.vmap(function)
    check_derivatives(batched, *rows, order=1, plain=interpreted(batched))

    gradient = fusegl.grad(lambda *args: sum((each**2).sum() for each in function(*args)), range(len(args)))
    check_vmap(gradient, *args, plain=interpreted(gradient))


def test_views_of_convolutions_and_paddings_need_no_scatter():
    def loss(x):
        return (sliding_window_view(np.roll(np.pad(x, 2, "reflect"), 1, 0), (3, 3))[::2] ** 2).sum()

    ops = {op for _, op in fusegl.grad(loss).lower(np.float32(normal(8, 9))).graph.nodes(data="op")}
    assert not any("scatter" in op for op in ops)


@pytest.mark.underflows
@pytest.mark.parametrize(
    "loss",
    [
        lambda x, w, kept: ((x[kept] @ w) ** 2).sum(),
        lambda x, w, kept: ((x @ w)[kept] ** 2).sum(),
        lambda x, w, kept: np.nansum((x * w).sum(1) ** 2),
        lambda x, w, kept: np.where(kept, (x @ w) ** 2, 0).sum(),
        lambda x, w, kept: ((x @ w)[[0, 2, 3]] ** 2).sum(),
    ],
)
def test_rows_that_are_left_out_leak_no_nan(loss):
    x, w, kept = np.float32(X), np.float32(X[0]), np.array([True, False, True, True])
    x[1] = np.nan, np.inf, 1, 0, -np.inf
    of_x, of_w = as_shaders(fusegl.grad(loss, (0, 1)))(x, w, kept)
    rows = np.float64(x[kept])  # for 5 float32 columns, OpenBLAS on AVX-512 may warn of a NaN on its stack
    np.testing.assert_allclose(of_w, 2 * (rows @ w) @ rows, rtol=1e-5)
    np.testing.assert_allclose(of_x[kept], 2 * np.outer(rows @ w, w), rtol=1e-5)
    assert not of_x[1].any()


def test_a_nan_that_is_used_shows():
    x = np.float32([[np.nan, 1], [2, 3]])
    got = as_shaders(fusegl.grad(lambda w: np.where([True, False], x @ w, 0).sum()))(np.float32([1, 1]))
    np.testing.assert_array_equal(got, [np.nan, 1])


def test_the_square_of_a_norm_has_its_hessian_at_zero():
    gradient = fusegl.grad(lambda w: np.linalg.norm(w) ** 2 + (np.sqrt(w * w) ** 2).sum())
    np.testing.assert_array_equal(interpreted(fusegl.grad(lambda w: gradient(w) @ W))(np.zeros(4)), 4 * W)


def test_mixed_dtypes_keep_their_own():
    def loss(half, single, double):
        return ((half * single) @ double).sum() + half[REPEATS].sum()

    args = np.float16(X), np.float32(Y), normal(5)
    got = interpreted(fusegl.grad(loss, (0, 1, 2)))(*args)
    want = interpreted(fusegl.grad(loss, (0, 1, 2)))(*map(np.float64, args))
    for ours, theirs, arg in zip(got, want, args, strict=True):
        np.testing.assert_allclose(ours, theirs.astype(arg.dtype), atol=4e-3, strict=True)
