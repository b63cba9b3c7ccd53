"""Complex numbers in everything but the formulas of the ufuncs."""

import numpy as np
import pytest

import fusegl
from fusegl import Spec, TraceError
from fusegl.api.families import Member
from fusegl.compile import optimize
from tests.compiling import labels
from tests.helpers import assert_same, check, fuses_fully, has_doubles, normal, ran_as_shaders
from tests.live.helpers import assert_alike, jit_everything, jit_ordinarily

DTYPES = [np.complex64, pytest.param(np.complex128, marks=pytest.mark.slow)]
live = pytest.mark.filterwarnings("default")


def numbers(*shape, seed=0, dtype=np.complex64):
    return (normal(*shape, seed=seed, dtype=float) + 1j * normal(*shape, seed=seed + 99, dtype=float)).astype(
        dtype
    )


def in_shaders(function, *args, kernels=None, **options):
    check(function, *args, rtol=1e-5, atol=1e-5, kernels=kernels, **options)
    is_wide = any(getattr(each, "dtype", None) in (np.complex128, np.float64) for each in args)
    assert ran_as_shaders(fusegl.jit(function, **options).lower(*args)) or (is_wide and not has_doubles())


def arithmetic(z, w, x):
    return z + w, z - x, x * z, z * w * 2j, z**2, -z, z.conj(), (1 + 2j) - x, np.where(x > 0, z, 1j), z == w


def moving(z, w, x):
    picks = np.argsort(x[0])
    return (
        *(
            z.T + 1,
            z[::-1, 1::2] * 2,
            z[:, picks],
            np.concatenate([z, x]),
            np.stack([z, w], -1),
            np.roll(z, 2),
        ),
        *(
            np.pad(z, 1, constant_values=2j),
            np.triu(z),
            np.tile(w[0], 2),
            np.diag(z[0]),
            z[1, 2],
            z.ravel()[3:] + 0,
        ),
    )


def reducing(z, w, x):
    return (
        *(
            z.sum(),
            z.sum(0),
            z.mean(1),
            z.var(),
            z.std(0),
            z.prod(1),
            z.cumsum(1),
            z.cumprod(0),
            z.max(),
            z.min(1),
        ),
        *(
            z.argmax(),
            z.argmin(0),
            z.any(),
            np.count_nonzero(z),
            np.linalg.norm(z),
            z[x > 0].sum(),
            np.trace(z),
        ),
    )


def products(z, w, x):
    return (
        *(z @ w.T, z @ x.T, np.vdot(z, w), np.vecdot(z, w), np.vecmat(z[:, 0], w), np.outer(z[0], w[1])),
        *(
            np.einsum("ij,kj,kl->il", z, w, x),
            np.convolve(z[0], w[0, :3]),
            np.correlate(z[0, :3], w[0], "full"),
        ),
    )


def parts(z, w, x):
    return (
        z.real * w.imag,
        np.angle(z),
        np.angle(x, True),
        np.iscomplex(z),
        x.imag,
        z[0, 0].imag,
        abs(z),
        x.astype(z.dtype),
    )


def writing(z, w, x):
    z[1:3] = w[:2] * 1j
    z[x > 0] *= 2 - 1j
    z[[0, 4], [1, 1]] = 3j, x[0, 0]
    w.real = x
    w.imag[::2] += 1
    np.add.at(w, ([0, 0, 2], [1, 1, 3]), z[0, :3])
    made = np.zeros(x.shape, z.dtype)
    made.imag = x
    made[0].real[2] = 5
    return made


def viewing(z, w, x):
    flat = z.view(x.dtype)
    flat[:, 1:4] *= 2
    both = x[:, :6].copy().view(z.dtype)
    both[1] = w[1, :3]
    return flat.sum(1), both * 1j, both.view(x.dtype)[:, 1::2] + 0


PROGRAMS = [arithmetic, moving, reducing, products, parts, writing, viewing]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_programs(program, dtype):
    z, w = numbers(5, 7, dtype=dtype), numbers(5, 7, seed=1, dtype=dtype)
    in_shaders(program, z, w, normal(5, 7, seed=2, dtype=z.real.dtype))


@pytest.mark.slow
@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_on_other_devices(program, device):
    in_shaders(program, numbers(5, 7), numbers(5, 7, seed=1), normal(5, 7, seed=2), device=device)


def test_a_chain_is_one_kernel(device):
    in_shaders(
        lambda z, x: (z * z.conj() + 1j * x) * z, numbers(301, 33), normal(33), kernels=1, device=device
    )


def test_fusion_sees_no_complex_numbers():
    plan = fusegl.jit(reducing).lower(Spec((5, 7), "c8"), Spec((5, 7), "c8"), Spec((5, 7), "f4"))
    assert any(node.dtype.kind == "c" for node in plan._trace.graph.nodes)
    assert all(node.dtype.kind != "c" for node in optimize(plan._trace.graph).nodes)


# Each is either traced, and right, or refused. None may treat complex numbers as if they were real.
SWEEP = """
np.average(z, 0, x[:, 0] ** 2); np.average(z); np.average(x, weights=z); np.cov(z)
np.cov(z, aweights=x[0] ** 2); np.corrcoef(z); np.nanmean(n, 0); np.nansum(n); np.nanvar(n, 1); np.nanstd(n)
np.nanprod(n, 0); np.nancumsum(n); np.nanmax(n); np.nanmin(n, 1); np.nanargmax(n); np.nan_to_num(n); n.max(1)
n.argmin(1); np.ptp(z); z.max(initial=9j); np.maximum.accumulate(z.ravel()); z.ravel().prod()
z.ravel().cumprod(); z.prod(where=x > 0); z.sum(initial=1j); z.max(where=x > 0, initial=-5); z[x > 0].max()
z[x > 0].mean(); z[x > 0].imag.sum(); np.linalg.norm(z[x > 0]); np.round(z, 1); np.around(z)
np.clip(z, -0.5, 0.5j); np.isclose(z, w, 1); np.allclose(z, z); np.array_equal(n, n, True); np.sinc(z)
np.polyval(w[0], z); np.polyval(x[0], z); np.select([x > 0], [z], 1j); np.choose(x > 0, [z, w]); np.diff(z)
np.gradient(z); np.gradient(x, 1j); np.trapezoid(z); np.ediff1d(z); np.cross(z[:, :3], w[:, :3])
np.kron(z[:2], w[:2]); np.inner(z, w); np.tensordot(z, w); np.matvec(z, w[0])
np.linalg.multi_dot([z, w.T, z]); np.linalg.matrix_power(z[:, :5], 3); np.linalg.norm(z, 1)
np.linalg.norm(z, 0, 1); np.linalg.norm(z, 3, 0); np.linalg.norm(z, np.inf, 1)
np.correlate(z[0], w[0, :3], "same"); np.correlate(x[0], w[0, :2]); np.einsum("ii", z[:, :5]); np.sort(z)
np.argsort(z); np.partition(z, 2); np.lexsort(z); np.median(z); np.percentile(z, 30); np.isin(z, z[0])
np.searchsorted(x[0], z); np.digitize(z, [0, 1]); np.interp(x, [0, 1], z[0, :2])
np.interp(x, [0, 1], [1j, 2]); np.histogram(z); np.histogram(x, weights=z); np.bincount([0, 1, 1], z[0, :3])
np.histogram2d(z[0], w[0]); np.linspace(z[0], w[0], 4); np.linspace(0, 1j, 5000) + z[0, 0]
np.logspace(z[0, 0], 1, 3); np.geomspace(z[0, 0], w[0, 0], 4); np.arange(3, dtype=z.dtype) + z[0, 0]
np.arange(0, 3 + 1j) + z[0, 0]; np.eye(3, dtype=z.dtype) * z[0, 0]; np.full(3, z[0, 0]); np.full_like(z, 2j)
np.array([z[0, 0], 1, x[0, 0]]); np.ones_like(x, complex); np.r_[z[0], 1j]; np.fix(z); np.isposinf(z)
np.floor(z); z // 2; z % 2; np.hypot(z, w); np.deg2rad(z); np.signbit(z); np.fabs(z); np.logical_and(z, x)
np.logical_not(z); z.astype(bool); z.astype(complex); z.mean(dtype=complex); x.sum(dtype=z.dtype)
np.subtract.reduce(z); np.divide.reduce(z); np.multiply.outer(z[0], x[0]); np.float_power(z, 2)
np.positive(z); np.insert(z, 1, 2j); np.append(x, z); np.pad(z, 2, "wrap"); np.repeat(z, 2, 0)
np.take(z, [1, 3]); np.isreal(z); np.real_if_close(z); np.nonzero(z); np.where(z, 1j, 2); z.real.dtype
np.result_type(z, 1.0); np.imag(z[1, 1]); z ** 0.5; z ** -1; z ** 3; z ** w; 2 ** z; x ** 1j; z[0, 0] ** 2
z ** x; z.var(ddof=1, dtype=complex); z.view(np.int32); z.T.view(x.dtype); z[:, ::2].view(x.dtype)
x.view(z.dtype); x[:, 1:].view(z.dtype); z.byteswap()
"""
LEFT_TO_NUMPY = ["sort", "partition", "median", "interp", "histogram", "gradient(x", "nonzero", "if_close"]
LEFT_TO_NUMPY += ["view(np.int32)", "1:].view", "byteswap"]


@pytest.mark.slow
@live
@pytest.mark.parametrize(
    "code", [each.strip() for each in SWEEP.replace("\n", ";").split(";") if each.strip()]
)
def test_any_function_is_right_or_refused(code, recwarn):
    function = eval(f"lambda z, w, x, n: {code}")
    z, w, x = numbers(5, 7), numbers(5, 7, seed=1), normal(5, 7, seed=2)
    n = z.copy()
    n[1, 2], n[3, 3], n[3, 5], n[0, 0] = complex(1, np.nan), np.nan, complex(np.nan, 9), n[0, 1].real - 5j
    try:
        want = function(z, w, x, n)
    except (TypeError, ValueError) as error:
        with pytest.raises((type(error), TraceError)):
            fusegl.jit(function)(z, w, x, n)
        return
    try:
        got = fusegl.jit(function)(z, w, x, n)
    except TraceError:
        assert any(word in code for word in LEFT_TO_NUMPY)
        got = jit_everything(function)(z, w, x, n)
    assert_alike(got, want)


def test_returned_parts_are_views():
    z = numbers(4, 6)
    for base in z, z.T, z[::2, 1:]:
        real, imag = fusegl.jit(lambda z: (z.real, z[1:].imag))(base)
        real[0], imag[0] = 7, 8
        assert (base[0].real == 7).all() and (base[1].imag == 8).all()

    def doubled(z):
        w = z * 2
        return w.imag, w, w.view(np.float32)

    imag, w, flat = check(doubled, z)
    flat[0, 1] = 5
    assert imag[0, 0] == w[0, 0].imag == 5
    x = normal(4, 6)
    fusegl.jit(lambda x: x[1:].view(np.complex64))(x)[0, 0] = 1 + 2j
    assert x[1, :2].tolist() == [1, 2]


def test_floats_stay_run_time_values():
    @fusegl.jit
    def turn(z, dt):
        step = -0.5j * dt
        return z * step + step.imag + np.exp(step).real.astype(np.float32)

    z = numbers(9)
    for dt in 0.1, 0.2:
        assert_same(turn(z, dt), turn.__wrapped__(z, dt), 1e-6)


def test_scalars_and_other_byte_orders():
    z = numbers(6)
    for c in 0.5 + 1j, 0.25 - 2j, 3j, np.complex64(1 - 1j):
        check(lambda z, c: (z * c, z[0] + c, z.imag), z.astype(">c8"), c, rtol=1e-6)


def mandelbrot(c, steps):
    z, counts = np.zeros_like(c), np.zeros(c.shape, np.int32)
    for step in range(steps):
        inside = np.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        counts[inside] = step
    return counts


def test_a_masked_loop_is_one_kernel():
    c = (np.mgrid[-2:1:40j][None] + 1j * np.mgrid[-1:1:30j][:, None]).astype(np.complex64)
    jitted = fusegl.jit(mandelbrot)
    assert (jitted(c, 30) != mandelbrot(c, 30)).mean() < 0.01  # rounding shows at the border
    assert ran_as_shaders(plan := jitted.lower(c, 30))
    assert len(plan.kernels) == 1 or not fuses_fully(None)


@pytest.mark.underflows
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_comparison_with_a_radius_agrees_with_abs(dtype):
    real = np.finfo(dtype).dtype.type
    special = [0, 2, np.nextafter(real(2), 3), np.nextafter(real(2), 0), 0.3, 1e30, 1e-30, np.inf, np.nan]
    z = np.empty((len(special), len(special)), dtype)
    z.real, z.imag = special, np.array(special)[:, None]
    ring = np.exp(1j * np.arange(3000))
    z = np.concatenate([z, 2 * ring, 0.3 * ring], None).astype(dtype)

    def compared(size):
        return [size < 2, size <= 2, size > 2, size >= 2, size < 0.3, size > 0.3]

    jitted = fusegl.jit(lambda z: compared(abs(z)))
    assert_same(jitted(z), compared(fusegl.jit(abs)(z)))
    assert "hypot" not in labels(optimize(jitted.lower(z)._trace.graph))


def test_pythons_complex_numbers_stay_weak_in_a_rolled_loop():
    def spin(z, count):
        phase, total = 1 + 0j, z * 0
        for n in range(count):
            phase = phase * complex(0.8, 0.6) + 0.001j * n
            total += z * phase + phase.real * abs(phase)
        return total, phase

    got, want = fusegl.jit(spin)(numbers(8), 200), spin(numbers(8), 200)
    assert_alike(got, want)


def test_a_loop_carries_and_stacks_them():
    def filtered(z):
        return fusegl.scan(lambda state, x: (state * 0.9j + x,) * 2, z[0] * 0, z)

    z = numbers(50, 3)
    state, rows = z[0] * 0, []
    for x in z:
        rows.append(state := state * 0.9j + x)
    assert_same(fusegl.jit(filtered)(z), (state, np.stack(rows)), 1e-5)


def test_new_lengths_and_constants_share_shaders():
    jitted = fusegl.jit(lambda z, c: ((z[:, 1:] * c).sum(1), z.T * z.T))
    for rows, c in (5, 2j), (9, 1 + 3j), (12, 4 - 1j), (7, 5j):
        z = numbers(rows, rows + 2)
        assert_same(jitted(z, c), jitted.__wrapped__(z, c), 1e-5, 1e-5)
    newest = [*jitted._whole.variants.entries()][-1].compiled
    assert isinstance(newest, Member) or fusegl.get_device()._driver.limits.fragment


@live
def test_dropping_the_imaginary_part_still_warns():
    def lossy(z):
        out = np.zeros(z.shape)
        out[:] = z * 2
        return out

    with pytest.warns(np.exceptions.ComplexWarning):
        assert_same(jit_ordinarily(lossy)(numbers(4)), 2.0 * numbers(4).real.astype(float))
    with pytest.raises(TraceError, match=r"Use \.real"):
        fusegl.jit(lossy)(numbers(4))


@live
def test_a_live_call_fuses_across_parts():
    def power(z, log):
        log.append(1)
        w = z * (1 + 2j)
        w.imag[1:] *= 2
        return w.real**2 + w.imag**2

    z = numbers(40, 3)
    assert_alike(jit_everything(power)(z, []), power(z, []))
    assert len(jit_everything(power).explain(z, []).plans) == 1


def test_arrays_hold_them():
    z = numbers(4, 5)
    array = fusegl.to_device(z)
    for each in array, z:
        each.imag[1:, ::2] = 3
        each[0].real = each[1].imag
        each *= 1 - 1j
    for function in (
        lambda a: a.T.imag[2],
        lambda a: a.real.real,
        lambda a: a.sum().imag,
        lambda a: a.conj(),
    ):
        assert type(function(array)) is fusegl.Array
        assert_same(np.asarray(function(array)), np.asarray(function(z)), 1e-6)
    part = fusegl.jit(lambda a: a[1].imag)(array)
    part[:] = 0
    assert not np.asarray(array)[1].imag.any()


@live
def test_a_complex_number_is_a_run_time_value_in_a_live_call():
    def evolve(x, log):
        for t in 0.1, 0.2, 0.3:
            x = np.exp(-1j * t * x).real * np.complex64(t + 1j).imag + (x * np.complex64(1j * t)).imag
            log.append(x.tolist())
        return x

    x = normal(30)
    assert_alike(jit_everything(evolve)(x, []), evolve(x, []))
    assert len(jit_everything(evolve).explain(x, []).plans) == 1


def test_products_of_new_lengths_where_blas_could_make_them():
    jitted = fusegl.jit(lambda a, b: a @ b * 2, host_calls=True)
    for rows in 200, 210, 230:
        a, b = numbers(rows, 200), numbers(200, 200, seed=1)
        assert_alike(np.asarray(jitted(fusegl.to_device(a), b)), a @ b * 2)


def test_a_real_arrays_imaginary_part_is_read_only():
    def write(x):
        x.imag[0] = 1

    with pytest.raises(ValueError, match="read-only"):
        fusegl.jit(write)(normal(3))
