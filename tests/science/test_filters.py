"""`scipy.ndimage` and `scipy.signal` against SciPy itself."""

import re

import numpy as np
import pytest
from scipy import ndimage, signal

import fusegl
from fusegl.compile import into_kernels, optimize
from fusegl.fusion.order import groups_in
from fusegl.ir.composites.library import LibraryFunction
from fusegl.ir.interpreter import Interpreter
from tests.compiling import TARGETS, floats, lower, traced
from tests.helpers import assert_same, check, has_doubles, normal, ran_as_shaders, traces_of
from tests.live.helpers import assert_alike, jit_everything, jit_ordinarily
from tests.science.filter_cases import FAMILIES, MODES, Dice

pytestmark = pytest.mark.filterwarnings("default::RuntimeWarning")  # as errors, they leave all to SciPy

PICTURE = normal(21, 34)
BYTES = np.random.default_rng(1).integers(0, 256, (19, 37)).astype(np.uint8)
SPOILED = PICTURE.copy()
SPOILED[3, 0], SPOILED[9, 20], SPOILED[17, 30] = np.nan, np.inf, -np.inf
CROSS = ndimage.generate_binary_structure(2, 1)
DISK = np.hypot(*np.mgrid[-5:6, -5:6]) <= 5.2


def named(family):
    return family.__name__


def as_function(call):
    function, options = call.function, call.options
    return lambda *arrays: function(*arrays, **options)


def assert_like_scipy(got, want, call):
    """Integers exactly, and floats to a few ULP of the terms."""
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, str(call), strict=True)
        return
    ulp, dtypes = 16, [want.dtype]
    if call.function.__module__.startswith("scipy.signal"):  # SciPy rounds too, and in each array's own dtype
        ulp += call.arrays[1].size ** 0.5
        dtypes += (each.dtype for each in call.arrays if each.dtype.kind == "f")
    eps = max(np.finfo(dtype).eps for dtype in dtypes)
    largest = max(abs(each.astype(float)).max(initial=7) for each in (want, call.arrays[0]))
    np.testing.assert_allclose(got, want, 0, ulp * eps * largest, err_msg=str(call), strict=True)


def valid_calls(family, seeds):
    for seed in seeds:
        call = family(Dice(seed))
        with np.errstate(invalid="ignore"):
            yield call, call(*call.arrays)


def has_host_call(graph):
    return any(isinstance(node.op, LibraryFunction) for node in graph.nodes)


def check_shaders(function, *args, rtol=1e-5, atol=1e-5, **options):
    check(function, *args, rtol=rtol, atol=atol, **options)
    assert ran_as_shaders(fusegl.jit(function, **options).lower(*args))


@pytest.mark.parametrize("count", [20, pytest.param(400, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", FAMILIES, ids=named)
def test_the_traced_graph_gives_scipys_results(family, count):
    handed = 0
    for call, want in valid_calls(family, range(count)):
        graph = traced(as_function(call), *call.arrays)
        assert_like_scipy(Interpreter(graph, None).run(call.arrays, [])[0], want, call)
        handed += has_host_call(graph)
    assert handed < count / 4


@pytest.mark.underflows
@pytest.mark.parametrize("count", [1, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", FAMILIES, ids=named)
def test_shaders_give_scipys_results(family, count):
    for call, want in valid_calls(family, range(1000, 1000 + count)):
        jitted = fusegl.jit(as_function(call))
        assert_like_scipy(jitted(*call.arrays), want, call)
        is_shader = ran_as_shaders(jitted.lower(*call.arrays))
        assert is_shader or not has_doubles() or has_host_call(traced(as_function(call), *call.arrays))


def test_on_each_class_of_device(device):
    def filters(x, u):
        return ndimage.gaussian_filter1d(x, 0.6) + ndimage.median_filter(x, (1, 3)), ndimage.sobel(u)

    check_shaders(filters, PICTURE[:2, :20], BYTES[:1, :17], device=device)


def test_common_calls_need_no_float64():
    def filters(x, u, step):
        return (
            ndimage.gaussian_filter(x, step) + ndimage.median_filter(x, 3) + ndimage.uniform_filter(x, 50),
            ndimage.map_coordinates(x, np.stack([x, x]), order=1, mode="wrap")
            + ndimage.shift(x, step, order=1),
            ndimage.sobel(u) + ndimage.uniform_filter(u, 5) + ndimage.binary_dilation(u),
            ndimage.zoom(u, 2, order=0),
        )

    assert all(node.dtype != np.float64 for node in traced(filters, PICTURE, BYTES, 1.5).nodes)


@pytest.mark.parametrize("width", [40, 44, 45])
def test_each_mode_at_the_ends_of_a_row(width):
    """Wide enough that a tile meets only one end."""
    weights = [0.5, 2, -1, 3, 1, 4, -2, 1.5, 1, 2.5, 7]
    x = np.random.default_rng(0).integers(0, 99, (1, width)).astype(np.float32)
    check_shaders(lambda x: [ndimage.correlate1d(x, weights, mode=mode) for mode in MODES[:5]], x, atol=0)


def test_the_edges_cost_a_tile_no_fetches():
    def fetches(mode):
        plan = lower(lambda x: ndimage.gaussian_filter1d(x, 2, mode=mode), floats(1500, 2000))
        (kernel,) = plan.kernels
        return kernel.source.count("texelFetch")

    assert fetches("reflect") == fetches("nearest") == fetches("constant")


@pytest.mark.parametrize("target", TARGETS)
def test_a_sorting_network_is_not_cut_into_many_kernels(target):
    graph = traced(lambda x: ndimage.median_filter(x, 7), fusegl.Spec((400, 600), "uint8"))
    assert len(list(groups_in(into_kernels(optimize(graph), TARGETS[target]).regions))) <= 2


def test_long_windows():
    def filters(x, u):
        return (
            ndimage.gaussian_filter1d(x, 9),
            ndimage.uniform_filter1d(u, 41, origin=3),
            ndimage.grey_erosion(u, footprint=DISK),
            ndimage.percentile_filter(u[:, :16], 30, footprint=DISK),
        )

    check_shaders(filters, PICTURE, BYTES)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "u1", "i2", "u4", "?"])
def test_long_windows_on_a_colour_picture(dtype):
    def filters(x):
        found = [ndimage.median_filter(x, size, axes=(0, 1)) for size in (9, 10)]
        found.append(ndimage.maximum_filter(x, (150, 40, 1), mode="wrap"))
        if x.dtype != bool:
            found += ndimage.convolve(x, DISK[..., None]), ndimage.gaussian_filter(x, (5, 9, 0))
        return found

    x = Dice(3).array((30, 41, 3), "u1" if dtype == "?" else dtype, largest=2**20).astype(dtype)
    check(filters, x, rtol=1e-5, atol=1e-2)


def test_sums_spread_nan_and_infinity_as_scipys_do():
    def filters(x, kernel):
        return (
            ndimage.correlate(x, CROSS),
            ndimage.correlate(x, kernel),
            ndimage.sobel(x),
            ndimage.shift(x, (1, 0.5), order=1, cval=np.nan),
            signal.convolve2d(x, kernel, "same"),
        )

    check_shaders(filters, SPOILED, CROSS.astype(np.float32))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ndimage.median_filter(x, 3),
        lambda x: ndimage.maximum_filter(x, 3),
        lambda x: ndimage.uniform_filter(x, 3),
        lambda x: ndimage.map_coordinates(PICTURE, np.stack([x, x]), order=0, mode="wrap"),
    ],
)
def test_scipy_answers_where_nan_shows_its_algorithm(function):
    np.testing.assert_array_equal(jit_everything(function)(SPOILED), function(SPOILED))
    with pytest.raises(fusegl.TraceError, match="depends on its algorithm"):
        fusegl.jit(function)(SPOILED)


def test_an_fft_that_meets_nan_warns_as_scipys_does():
    with pytest.warns(RuntimeWarning, match="fft convolution"):
        result = jit_everything(lambda x: signal.convolve(x, PICTURE[:3, :3], method="fft"))(SPOILED)
    assert np.isnan(result).all()


def test_tiny_weights_count_as_in_scipy():
    def filters(x, weights):
        return ndimage.correlate1d(x, weights), ndimage.correlate(x, weights[None])

    check_shaders(filters, PICTURE, np.float32([1e-20, 2e-20, 5e-20]), atol=1e-25)


def test_floats_need_no_new_trace():
    def filters(x, sigma, step):
        return ndimage.shift(ndimage.gaussian_filter(x, sigma), (step, -step), order=1, cval=step)

    jitted = fusegl.jit(filters)
    traces = traces_of(jitted)
    for sigma, step, count in [(0.5, 1.25, 1), (0.55, -3.5, 1), (0.7, 0.0, 2), (0.45, 2.0, 2)]:
        assert_same(jitted(PICTURE, sigma, step), filters(PICTURE, sigma, step), 1e-5, 1e-5)
        assert len(traces) == count
    assert ran_as_shaders(jitted.lower(PICTURE, 0.5, 1.0))


def test_a_fill_that_the_picture_cant_hold_needs_a_new_trace():
    def filtered(u, cval):
        return ndimage.correlate1d(u, [2, 2], mode="constant", cval=cval)

    jitted = fusegl.jit(filtered)
    for cval in 3.0, 2.5, -1.0, 4.0:
        assert_same(jitted(BYTES, cval), filtered(BYTES, cval))


def test_output_arrays():
    def filters(x, out):
        ndimage.sobel(x, output=x)
        assert ndimage.minimum_filter(x, 2, output=out[::-1]).shape == out.shape
        return ndimage.laplace(x, np.dtype(">f4"))

    check_shaders(filters, (9 * PICTURE).round().astype(">f4"), np.zeros(PICTURE.shape, np.int16))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ndimage.laplace(x, output=x),
        lambda x: ndimage.shift(x, 1, output=x, order=0),
        lambda x: ndimage.sobel(x[1:], output=x[:-1]),
    ],
)
def test_an_output_that_scipy_would_read_back_is_left_to_scipy(function):
    assert_same(jit_everything(function)(PICTURE.copy()), function(PICTURE.copy()))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ndimage.zoom(x, 1.5),
        lambda x: ndimage.binary_dilation(x > 2, iterations=-1, mask=x > 0),
        lambda x: ndimage.gaussian_filter(x + 1j, 1),
        lambda x: ndimage.median_filter(x, footprint=x[:3, :3] < 9),
        lambda x: ndimage.uniform_filter(x, 3, np.int16),
        lambda x: signal.convolve(x[0] > 0, x[1, :3] > 0),
    ],
)
def test_host_calls(function):
    check(function, PICTURE, rtol=1e-6)
    assert not ran_as_shaders(fusegl.jit(function).lower(PICTURE))


def test_complex_signals():
    def convolutions(x):
        z, kernel = x[:9, :8] + 1j * x[9:18, :8], x[:2, :3] - 1j
        return signal.correlate(z, kernel), signal.correlate2d(z, kernel, "same", "symm")

    assert_alike(fusegl.jit(convolutions)(PICTURE), convolutions(PICTURE), 1e-5)
    assert ran_as_shaders(fusegl.jit(convolutions).lower(PICTURE))


def test_empty_pictures():
    check(lambda x: (ndimage.gaussian_filter(x[:0], 1), ndimage.zoom(x, 0.01, order=1)), PICTURE)
    check(signal.fftconvolve, PICTURE, PICTURE[:0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ndimage.gaussian_filter(x, 1, mode="edge"),
        lambda x: ndimage.gaussian_filter(x.astype(np.float16), 1),
        lambda x: ndimage.zoom(x, 2, order=1, mode="edge"),
        lambda x: ndimage.correlate(x, CROSS, origin=2),
        lambda x: ndimage.median_filter(x, (3, 3, 3)),
        lambda x: ndimage.sobel(x, output=x.T * 2),
        lambda x: ndimage.binary_erosion(x, mask=x[1:]),
        lambda x: ndimage.map_coordinates(x, x[:3], order=1),
        lambda x: ndimage.affine_transform(x, x[:3, :3], order=1),
        lambda x: signal.convolve2d(x, x.T, "valid"),
        lambda x: signal.fftconvolve(x, x[:5], axes=1),
    ],
)
def test_scipys_errors(function):
    with pytest.raises((RuntimeError, ValueError)) as expected:
        function(PICTURE)
    with pytest.raises(expected.type, match=re.escape(str(expected.value)[:20])):
        fusegl.jit(function)(PICTURE)


def test_a_live_call():
    def measured(x, sigma):
        smooth = ndimage.gaussian_filter(ndimage.median_filter(x, 3), sigma)
        places = np.flatnonzero(ndimage.binary_opening(smooth > 0))
        return places, ndimage.convolve(smooth, x[:2, :2])

    jitted = jit_everything(measured)
    assert_alike(jitted(PICTURE, 0.6), measured(PICTURE, 0.6))
    plans = jitted.explain(PICTURE, 0.6).plans
    assert len(plans) == 3 and all(map(ran_as_shaders, plans))


def test_masks_keep_their_dtype():
    def moved(mask):
        return (
            ndimage.zoom(mask, 1.5, order=0),
            ndimage.shift(mask, 2, order=0, cval=1),
            ndimage.median_filter(mask, 2),
        )

    check_shaders(moved, PICTURE[:8, :16] > 0)


def test_by_default_shaders_take_large_pictures_and_scipy_small_ones():
    jitted = jit_ordinarily(lambda x: ndimage.median_filter(x, 3))
    for side, in_shaders in (8, False), (400, True):
        x = normal(side, side)
        assert_same(jitted(x), ndimage.median_filter(x, 3))
        assert all(map(ran_as_shaders, jitted.explain(x).plans)) == in_shaders


def blurs_and_warps(x, kernel):
    return [
        ndimage.gaussian_filter(x, 2, axes=(1, 2)),
        ndimage.gaussian_filter1d(x, 9),
        ndimage.uniform_filter(x, (1, 5, 41)),
        ndimage.convolve(x, np.ones((1, 3, 3)) / 9),
        ndimage.correlate(x, np.ones((1, 7, 7)) / 49),
        ndimage.correlate1d(x, kernel),
        ndimage.zoom(x, (1, 0.77, 0.77), order=1),
    ]


def test_a_flat_region_keeps_its_very_level():
    levels = np.float32([255, 1, 0.7, -1e20, 0, *np.random.default_rng(0).uniform(1, 2, 60)])
    check(blurs_and_warps, np.tile(levels[:, None, None], (1, 9, 20)), np.ones(5) / 5)


def test_the_least_float_as_a_mark_for_missing_pixels_does_not_overflow():
    def filters(x, weights):
        sharpen = np.array([[0, -1, 0], [-1, 5, -1], [0, -1, 0]])
        sums = ndimage.convolve(x, sharpen), ndimage.convolve(x, weights), ndimage.correlate1d(x, [1, -2, 1])
        return *sums, ndimage.zoom(x, 1.13, order=1)

    picture = PICTURE.astype(np.float32)
    picture[:10] = np.finfo(np.float32).min
    check_shaders(filters, picture, np.float32([[-1, 3, -1]]))
