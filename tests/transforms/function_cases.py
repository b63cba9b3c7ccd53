"""Calls of NumPy's functions. Each parameter's name says what it is given."""

import inspect

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.transforms.helpers import complex_normal, normal

KNOTS, INDICES = np.array([-1.0, -0.2, 0.0, 0.5, 1.5]), np.array([3, 0, 3, -1, 1])
MASK = np.array([True, False, True, True, False])
VECTORIZED = np.vectorize(lambda x, y: x * y + 1)
ARGUMENTS = {
    "u": normal(5, seed=1),
    "v": normal(5, seed=2),
    "w": normal(5, seed=3),
    "a": normal(3, 5, seed=4),
    "b": normal(3, 5, seed=5),
    "square": normal(3, 3, seed=6),
    "cube": normal(2, 4, 3, seed=7),
    "long": normal(40, seed=8) / 9 + 1,
    "p": normal(5, seed=9) ** 2 + 0.5,
    "z": complex_normal(5, seed=10),
    "c": complex_normal(3, 5, seed=11),
    "s": np.array(0.73),
    "t": np.array(1.9),
    "half": np.array(0.5),
    "nought": np.array(0.0),
    "one": normal(3, 1, seed=12),
    "empty": np.zeros((3, 0)),
    "zeros": np.array([[0.0, 1.5, -2, 0.5, 3], [0.7, 0, 0, 2, -1], [0, 0, 0, 0, 0]]),
    "gaps": np.where(np.eye(3, 5) + np.eye(3, 5, 3), np.nan, normal(3, 5, seed=13)),
    "even": np.arange(5.0),
    "level": np.full(5, 0.8),
}


def arguments(function):
    return tuple(ARGUMENTS[name].copy() for name in inspect.signature(function).parameters)


def after(write, x, *args, **options):
    write(x, *args, **options)
    return x


# fmt: off
CASES = [
    # complex
    lambda z: (np.angle(z), np.angle(z, deg=True), np.real(z), np.imag(z), z.real * z.imag),
    lambda u: (np.angle(u), np.real(u), np.imag(u), u.conj(), u.conjugate()),
    lambda z, a: (z.copy().view(z.real.dtype) ** 2, a[:, :4].astype(float).copy().view(complex), z.conj()),
    lambda z, u: after(np.copyto, z.imag, u * z.real) * z,
    # convolution
    lambda u, v: [np.convolve(u, v[:3], mode) for mode in ("full", "same", "valid")],
    lambda u, v: [np.correlate(u[:2], v, mode) for mode in ("full", "same", "valid")],
    lambda z, c: (np.convolve(z, c[0, :2]), np.correlate(z, c[0, :4], "same")),
    # creation
    lambda s, t, u: (np.array([[s, 1], [t * s, u[0]]]), np.array(u, ndmin=2), np.asarray([u, u * s])),
    lambda a: (np.asanyarray(a), np.ascontiguousarray(a.T), np.asfortranarray(a), np.array(a, complex)),
    lambda s, u: (np.full((2, 3), s), np.full((2, 5), u), np.full_like(u, s), after(np.ndarray.fill, u, s)),
    lambda s: (np.eye(2) * s, np.identity(2) * s, np.tri(2) * s, np.ones(2) * s, np.zeros(2) + s),
    lambda u: [after(np.copyto, x, u) for x in (np.empty(5), np.ndarray(5), np.empty_like(u))],
    # cumulative
    lambda a: (np.cumsum(a), a.cumsum(0), np.cumulative_sum(a, axis=1, include_initial=True)),
    lambda a: (np.cumprod(a, 1), a.cumprod(0), np.cumulative_prod(a, axis=1, include_initial=True)),
    lambda zeros: (np.cumprod(zeros, 1), np.cumprod(zeros, 0)),
    lambda c: (np.cumsum(c, 1), np.cumprod(c, 1)),
    lambda long: np.cumprod(long * (1 + 0.1j)),
    lambda one, empty, s: (np.cumprod(one, 1), np.cumprod(empty, 1), np.cumsum(empty, 0), np.cumprod(s)),
    lambda a, s: (np.diff(a, 2), np.diff(a, axis=0, prepend=s), np.ediff1d(a, to_end=s)),
    lambda a, s, p: (np.gradient(a), np.gradient(a, s), np.gradient(a, p.cumsum(), axis=1, edge_order=2)),
    lambda u, even: (np.gradient(u, even), np.gradient(u, even, edge_order=2)),
    lambda a, s, u: (np.trapezoid(a), np.trapezoid(a, dx=s, axis=0), np.trapezoid(a, u)),
    # einsum
    lambda a, b, u: (np.einsum("ij,kj,j->ik", a, b, u), np.einsum("...j,j", a, u), np.einsum("ij->", a)),
    lambda square: (np.einsum("ii->i", square), np.einsum("ii", square), np.einsum("ii,ij", square, square)),
    lambda c, z, one: (np.einsum("ij,j", c, z), np.einsum("ij,ij->j", c, one)),
    lambda square: [np.linalg.matrix_power(square, n) for n in (0, 1, 5)],
    lambda a, b, square: np.linalg.multi_dot([square, a, b.T]),
    # elementwise
    lambda u: (np.around(u), np.round(u, 1), u.round(-1), np.trunc(u), u.astype(int) * u),
    lambda u: (np.astype(u, complex), u.copy(), np.copy(u), np.ones_like(u) * u + np.zeros_like(u)),
    lambda u, v, p: (np.clip(u, v, v + p), u.clip(max=v), np.clip(u, -0.5, 0.5), np.clip(0.1, u, v)),
    lambda u, s: np.clip(u, -s, s, out=u, where=MASK),
    lambda u, v: after(np.copyto, u, v * u, where=v > 0),
    lambda gaps, s: (np.nan_to_num(gaps), np.nan_to_num(gaps, nan=s), np.nan_to_num(gaps * (1 + 1j))),
    lambda u, v, zeros: (np.polyval(u, v), np.polyval(u, zeros), np.polyval([1, 2, 3], v)),
    lambda u, v, s: (np.select([u > 0.5, v > 0], [u * v, v], s), np.where(u > 0, v, s)),
    lambda u: np.where(u > 0, np.sqrt(u), u),
    lambda u, z: (np.sinc(u), np.sinc(z)),
    lambda zeros: (np.sinc(zeros), np.sinc(zeros + 1e-9), np.sinc(zeros / 30), np.sinc(zeros * 1j)),
    # histograms
    lambda u: np.bincount(INDICES + 1, u, 6),
    lambda u, v: np.bincount((u > 0).astype(int), v, 3),
    lambda u, p: (np.histogram(u, 3, weights=p), np.histogram(u, 3, (-2, 2), True, p)),
    lambda u, s: (np.histogram(u, 4, density=True), np.histogram_bin_edges(u, 3, (-s, s))),
    lambda u, p: np.histogram(u, p.cumsum() - 3, density=True),
    lambda u, v, p: np.histogram2d(u, v, 2, density=True, weights=p),
    lambda a, p: np.histogramdd(a.T, 2, weights=p),
    # joining
    lambda a, b, u: (np.append(a, u), np.concatenate([a, b * a], 1), np.concat([a, u], axis=None)),
    lambda a, square, s: (np.block([[a, square], [square, a]]), np.block([s, 1.0])),
    lambda u, v: (np.column_stack([u, v]), np.dstack([u, v]), np.hstack([u, v]), np.vstack([u, v])),
    lambda u, z, empty, a: (np.stack([u, z, u], -1), np.hstack([empty, a])),
    lambda a, s, u: (np.delete(a, [0, 3], 1), np.insert(u, [1, 1, 4], s), np.insert(a, 1, u, 0)),
    lambda u, v, s: (np.meshgrid(u, v[:2]), np.r_[u, s, 1], np.c_[u, v]),
    # loops and masks
    lambda cube: np.apply_along_axis(lambda row: np.sort(row) * row[0], 1, cube),
    lambda a: (a[a > 0].sum(), a[a > 0].mean(), a[a > 0].max(), a[a > 0].prod(), np.log(a[a > 0]).min()),
    lambda a: (a[a > 0].std(), a[a > 0].var(), a[a > 9].sum(), a[np.nonzero(a > 0)].sum()),
    lambda u, v: after(np.ndarray.__setitem__, u, v > 0, np.sqrt(v[v > 0])),
    lambda u: (u[np.flatnonzero(u > 0)] ** 2).sum(),
    # nans
    lambda gaps: (np.nansum(gaps, 0), np.nanprod(gaps, 1), np.nancumsum(gaps, 1), np.nancumprod(gaps, 1)),
    lambda gaps: (np.nanmax(gaps, 0), np.nanmin(gaps), np.nanmax(gaps, 1, initial=0.5), np.nanmean(gaps, 1)),
    lambda gaps: (np.nanvar(gaps, 0), np.nanstd(gaps, 1, ddof=1), np.nanvar(gaps * (1 + 2j))),
    lambda gaps: (np.nanmedian(gaps, 1), np.nanmedian(gaps, 0), np.nanpercentile(gaps, [0, 30, 100], 1)),
    lambda gaps, s: np.nanquantile(gaps, s, 1),
    lambda gaps, u: (np.fmax(gaps, u), np.fmin(u, gaps), np.nansum(gaps * u), np.nanmean(np.exp(gaps * u))),
    lambda gaps, u: (gaps.T[~np.isnan(gaps[0])][:, :1] @ u[:1]).sum() * gaps[~np.isnan(gaps)].std(),
    # norms
    lambda a: [np.linalg.norm(a, order, 1) for order in (None, 0, 1, 3, 0.5, -1, np.inf, -np.inf)],
    lambda a: [np.linalg.matrix_norm(a, ord=order) for order in ("fro", 1, -1, np.inf, -np.inf)],
    lambda c: [np.linalg.vector_norm(c, ord=order) for order in (1, 2, 3, np.inf)],
    lambda zeros: (np.linalg.norm(zeros), np.linalg.norm(zeros[0], 4), np.linalg.norm(zeros, axis=0)),
    lambda cube: (np.trace(cube, 1), cube.trace(0, 1, 2), np.linalg.trace(cube)),
    # products
    lambda square, cube: (np.cross(square, square[0]), np.linalg.cross(cube, square[1])),
    lambda a, u, s, cube: (np.dot(a, u), a.dot(s), np.dot(cube, a), np.inner(a, u), np.kron(a, u[:2])),
    lambda a, u, cube: (np.matmul(cube, a), np.linalg.matmul(a, u), u @ u, np.matvec(a, u), np.vecmat(u, a.T)),
    lambda u, v, a: (np.outer(u, v), np.linalg.outer(u, v), np.vdot(u, v), np.vecdot(a, u)),
    lambda a, b: (np.tensordot(a, b), np.linalg.tensordot(a, b, axes=(0, 0)), np.linalg.vecdot(a, b)),
    lambda c, z, u: (c @ z, c @ u, np.vdot(z, c[0]), np.vecdot(c, z), np.vecmat(z, c.T), np.outer(z, u)),
    lambda u, v: np.where(MASK, np.broadcast_to(u, (5, 5)) @ v, 0),
    lambda one, empty: (one @ one.T, empty @ empty.T, empty.T @ one),
    # quantiles
    lambda a, long: (np.median(a, 1), np.median(a[:2], 0), np.median(a, keepdims=True), np.median(long)),
    lambda a: (np.quantile(a, [0, 0.3, 0.5, 1], 1), np.percentile(a, 40)),
    lambda a, s: [np.quantile(a, s, 1, method=each) for each in ("linear", "lower", "midpoint", "hazen")],
    lambda a, s: (np.percentile(a, np.array([s * 10, s * 90])), np.quantile(a, s / 9, 1, method="weibull")),
    lambda one, s: (np.median(one, 1), np.quantile(one, s, 1), np.median(s)),
    # ranges
    lambda s, t: (np.linspace(s, t, 5), np.linspace(s, 3, 4, False, True), np.linspace(s, t, 1)),
    lambda u, s, level: (np.linspace(u, s, 3, axis=1), np.linspace(level, 0.8, 3)),
    lambda s, t: (np.logspace(s, t, 4), np.logspace(0, 1, 3, base=t), np.geomspace(s, t, 4)),
    lambda s, z: (np.geomspace(-s, -3, 3, False), np.linspace(z, s, 3), np.geomspace(z, 2, 3)),
    lambda s, u: (np.fromfunction(lambda i, j: i * s + j, (2, 3)), np.arange(3) * s, np.ix_(u, u)),
    # reductions
    lambda cube: (np.sum(cube, (0, 2)), cube.sum(), np.prod(cube, 1), cube.prod((0, 2), keepdims=True)),
    lambda a, s: (np.sum(a, 1, where=MASK, initial=s), np.prod(a, 1, where=MASK, initial=s)),
    lambda zeros: (np.prod(zeros, 1), np.prod(zeros, 0), np.prod(zeros * (1 + 1j), 1)),
    lambda c, long: (np.sum(c, 0), np.prod(c, 1), np.max(c, 1), c.min(), np.prod(long * (1 + 0.1j))),
    lambda cube: (np.max(cube, (0, 2)), np.amax(cube), np.min(cube, 1), np.amin(cube), np.ptp(cube, 2)),
    lambda a, s: (a.max(1, initial=s), a.min(0, where=a > 0, initial=s)),
    lambda empty, s: (empty.sum(1), empty.prod(1), empty.max(1, initial=s), empty.sum(0), np.sum(s), np.max(s)),
    lambda one: (one.prod(1), one.max(1), one.mean(1), one.var(1), np.hypot.reduce(one, 1)),
    lambda a: [each.reduce(a, 1) for each in (np.logaddexp, np.logaddexp2, np.hypot, np.subtract, np.divide)],
    lambda a: [each.accumulate(a, 1) for each in (np.maximum, np.fmin, np.subtract, np.arctan2)],
    lambda a: [each.accumulate(a, 1) for each in (np.logaddexp, np.logaddexp2, np.hypot)],
    lambda u, v: (np.subtract.outer(u, v), np.hypot.outer(u, v)),
    lambda u, v: [after(each.at, u * 1, INDICES, v) for each in (np.add, np.subtract, np.multiply)],
    lambda u, v: [after(each.at, u * 1, INDICES, v) for each in (np.maximum, np.minimum, np.fmax)],
    lambda zeros: after(np.multiply.at, zeros[0], INDICES, zeros[1]),
    lambda a, s, z: (after(np.divide.at, a, [2, 0], s), after(np.add.at, z, INDICES, z * s)),
    lambda u: after(np.sin.at, u, [1, 3]),
    # repeating
    lambda a: [np.pad(a, (2, 7), mode) for mode in ("constant", "edge", "reflect", "symmetric", "wrap")],
    lambda a, s, t: (np.pad(a, 1, constant_values=s), np.pad(a, (1, 2), constant_values=(s, t))),
    lambda a: (np.repeat(a, 2, 1), a.repeat([2, 0, 3], 0), np.resize(a, (4, 7)), np.tile(a, (2, 1, 3))),
    lambda a, u: (np.roll(a, 4), np.roll(a, (1, -2), (0, 1)), np.roll(u, u.argmax())),
    # searching
    lambda u, v: (np.interp(u, KNOTS, v), np.interp(KNOTS * 3 + 0.1, np.sort(u), v)),
    lambda u, v, s, t: np.interp(u * 3, KNOTS, v, left=s, right=t),
    lambda u, v, w, t: np.interp(u * 3, w, v, period=t),
    lambda v: np.interp(KNOTS, KNOTS, v),
    lambda v, s: np.interp(KNOTS + s, KNOTS + s, v),
    lambda u, s: np.interp(u, [0.0], np.array([s])),
    # shapes
    lambda a, cube: (np.array_split(a, 2, 1), np.split(a, 3), np.dsplit(cube, 3), np.hsplit(a, [1])),
    lambda a, s: (np.vsplit(a, 3), np.unstack(a), np.atleast_1d(s), np.atleast_2d(s), np.atleast_3d(a)),
    lambda one, u: (np.broadcast_arrays(one, u), np.broadcast_to(u, (2, 3, 5)), np.squeeze(one)),
    lambda cube: (np.diagonal(cube, 1), np.linalg.diagonal(cube), np.expand_dims(cube, 1), cube.mT, cube.T),
    lambda a: (np.flip(a), np.fliplr(a), np.flipud(a), np.rot90(a), np.ravel(a, "F"), a.T.flatten()),
    lambda a: (sliding_window_view(a, (2, 3)), sliding_window_view(a.ravel(), 4)[::3], a.flat[2:9:2]),
    lambda cube: (np.matrix_transpose(cube), np.moveaxis(cube, 0, 2), np.permute_dims(cube, (1, 0, 2))),
    lambda cube: (np.rollaxis(cube, 2), np.swapaxes(cube, 0, 1), np.reshape(np.transpose(cube), (4, 6))),
    # sorting
    lambda a, long: (np.sort(a, 0), np.sort(a, None), np.sort(long), after(np.ndarray.sort, a)),
    lambda a, long: (np.partition(a, 2)[:, 2], np.partition(long, 9)[:9].sum(), np.partition(a, (0, 1), 0)),
    lambda u, v: (v[np.argsort(u)], v[np.argpartition(u, 2)[2]], v[np.lexsort((u, v > 0))]),
    lambda one, empty: (np.sort(one), np.sort(empty), np.sort(empty, 0)),
    # statistics
    lambda a, c: (np.mean(a, 0), a.mean(1, where=MASK), np.var(a, ddof=1), np.std(a, 1), c.var(0), c.std()),
    lambda a, s: (np.var(a, mean=s), np.var(a, ddof=s)),
    lambda level: np.var(level),
    lambda a, p: (np.average(a), np.average(a, 1, p, returned=True)),
    lambda a, u, p: (np.cov(a), np.cov(a, u), np.cov(a, aweights=p, fweights=INDICES + 2)),
    lambda a, u, c: (np.corrcoef(a, u), np.corrcoef(u), np.cov(c), np.corrcoef(c)),
    # taking
    lambda a, u: (np.take(a, INDICES, 1), a.take(INDICES * 9, mode="wrap"), np.compress(MASK, u)),
    lambda a, b: (np.take_along_axis(a, (b > 0) * 2, 1), np.choose((b[0] > 0) * 2, a), a[[0, 0, 2], 1:]),
    lambda u, v, s: (after(np.put, u * 1, INDICES, v), after(np.put, u, INDICES, s)),
    lambda a, b, s: [after(np.put_along_axis, a * 1, (b > 0) * 2, each, 1) for each in (b, s)],
    lambda a, u: after(np.place, a, a > 0, u[:2]),
    lambda a, u: after(np.putmask, a, a > 0, u[:2]),
    # triangles
    lambda a, u: (np.diag(a, 1), np.diag(u, -1), np.diagflat(a[:2, :2]), np.tril(a), np.triu(a, 1)),
    lambda a, u, s: (after(np.fill_diagonal, a * 1, u[:2]), after(np.fill_diagonal, a.T, s, wrap=True)),
    # ufuncs that aren't one op
    lambda u, z: (np.positive(u), np.conjugate(z), np.fabs(u), np.deg2rad(u), np.radians(u)),
    lambda u: (np.rad2deg(u), np.degrees(u), np.modf(u * 3), np.frexp(u), np.ldexp(u, INDICES)),
    lambda u, p: (np.divmod(u * 3, p), np.float_power(p, u), np.power(p, u), np.nextafter(u, p)),
    lambda p, half: (p**half, np.power(p, half), p[0] ** half, p**0.5, 2**half),
    lambda z, half, s: (z**half, z**s, z**0.5, z**-1, z**2, z**3, 2**z),
    lambda zeros: [zeros**n for n in (0, 1, 2, 3, 2.0)] + [zeros[..., None] ** np.arange(4)],
    lambda nought, p: (p**nought, (nought * 1j) ** 2, (nought * 1j) ** 3, (nought + 0j) ** 1),
    # vectorized
    lambda u, s: np.piecewise(u, [u > 0.5, u < 0], [np.log, lambda x: x * s, s]),
    lambda u, v: VECTORIZED(u.astype(float), v.astype(float)),
]
# fmt: on
if hasattr(np, "top_k"):
    CASES.append(lambda a: (np.top_k(a, 2), np.top_k(a, 1, axis=0, mode="smallest")))
if hasattr(np, "minmax"):
    CASES.append(lambda a: np.minmax(a, 1))
