"""Derivatives and batches of `scipy.ndimage`."""

from functools import partial

import numpy as np
import pytest
from scipy import ndimage

import fusegl
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_transforms,
    check_vmap,
    complex_normal,
    differences,
    interpreted,
    normal,
)

slow = pytest.mark.slow
ALL_MODES = ["constant", "reflect", "mirror", "nearest", "wrap", "grid-wrap", "grid-constant"]
MODES = ["constant", *(pytest.param(each, marks=slow) for each in ALL_MODES[1:])]
CROSS = ndimage.generate_binary_structure(2, 1)
RING = abs(np.hypot(*np.ogrid[-12:13, -12:13]) - 11.5) < 0.5

LINEAR = {
    "correlate": partial(ndimage.correlate, weights=np.array([[0.5, 0], [0.25, 0.25]])),
    "convolve": partial(ndimage.convolve, weights=RING / RING.sum()),
    "correlate1d": partial(ndimage.correlate1d, weights=[0.25, 0.5, 0.25], axis=0),
    "convolve1d": partial(ndimage.convolve1d, weights=np.full(70, 1 / 70)),
    "gaussian": partial(ndimage.gaussian_filter, sigma=0.5),
    "gaussian_laplace": partial(ndimage.gaussian_laplace, sigma=0.4),
    "laplace": ndimage.laplace,
    "sobel": ndimage.sobel,
    "prewitt": ndimage.prewitt,
    "uniform": ndimage.uniform_filter,
    "long uniform": partial(ndimage.uniform_filter1d, size=38),
    "shift": partial(ndimage.shift, shift=(0.25, -1), order=1),
    "zoom": partial(ndimage.zoom, zoom=1.5, order=1),
    "nearest zoom": partial(ndimage.zoom, zoom=1.5, order=0),
    "cubic zoom": partial(ndimage.zoom, zoom=1.5),
}
OTHERS = {
    "magnitude": partial(ndimage.gaussian_gradient_magnitude, sigma=0.4),
    "minimum": partial(ndimage.minimum_filter, size=3),
    "maximum": partial(ndimage.maximum_filter, footprint=CROSS),
    "ring": partial(ndimage.maximum_filter, footprint=RING),
    "long minimum": partial(ndimage.minimum_filter1d, size=35),
    "maximum1d": partial(ndimage.maximum_filter1d, size=2, axis=0),
    "median": partial(ndimage.median_filter, size=3),
    "large median": partial(ndimage.median_filter, size=8),
    "rank": partial(ndimage.rank_filter, rank=1, footprint=CROSS, origin=1),
    "percentile": partial(ndimage.percentile_filter, percentile=30, size=(1, 4)),
    "vector": lambda x, **options: ndimage.median_filter(x.ravel(), 51, **options),
    "erosion": partial(ndimage.grey_erosion, structure=normal(2, 2)),
    "dilation": partial(ndimage.grey_dilation, size=2),
    "opening": partial(ndimage.grey_opening, footprint=CROSS),
    "closing": partial(ndimage.grey_closing, size=2),
}
SAMPLE = ["convolve", "long uniform", "shift", "cubic zoom", "ring", "long minimum", "median", "large median"]


@pytest.mark.parametrize("mode", ["constant", pytest.param("reflect", marks=slow)])
@pytest.mark.parametrize(
    "name", [each if each in SAMPLE else pytest.param(each, marks=slow) for each in LINEAR | OTHERS]
)
def test_by_the_picture_and_the_fill(name, mode):
    def function(x, cval):
        return (LINEAR | OTHERS)[name](x, mode=mode, cval=cval)

    check_derivatives(function, normal(7, 9), np.array(0.123), order=1)


@slow
@pytest.mark.parametrize("name", [*LINEAR, *OTHERS])
def test_batches(name):
    check_vmap((LINEAR | OTHERS)[name], normal(7, 9))


@slow
@pytest.mark.parametrize("name", ["gaussian", "magnitude", "median", "closing", "cubic zoom"])
def test_second_derivatives(name):
    check_derivatives(lambda x: (LINEAR | OTHERS)[name](x) ** 2, normal(4, 5))


@pytest.mark.parametrize("name", LINEAR)
def test_a_flat_float32_picture(name):
    x, direction = np.full((5, 6), 3, np.float32), normal(5, 6).astype(np.float32)
    _, change = interpreted(lambda x, v: fusegl.jvp(LINEAR[name], (x,), (v,)))(x, direction)
    assert_close(change, LINEAR[name](direction), 1e-5)


@pytest.mark.parametrize("name", ["minimum", "median", "large median", "rank", "closing"])
def test_tied_pixels_share_a_derivative(name):
    x = np.rint(normal(9, 9)).astype(np.float32)
    _, change = interpreted(lambda x: fusegl.jvp(OTHERS[name], (x,), (np.ones_like(x),)))(x)
    assert_close(change, np.ones_like(x))


@pytest.mark.parametrize("weights", [np.zeros(3), np.array([1.0, 2, 1]), np.array([-1.0, 0, 1]), np.ones(11)])
def test_by_weights_that_are_zero_or_symmetric(weights):
    def function(x, w):
        return ndimage.correlate1d(x, w), ndimage.convolve(x, w[:, None], mode="wrap")

    check_transforms(function, normal(4, 5), weights, order=1)


@pytest.mark.parametrize("order", [1, *(pytest.param(each, marks=slow) for each in (0, 3))])
def test_by_sigma_at_a_given_radius(order):
    check_derivatives(
        lambda x, s: ndimage.gaussian_filter(x, s, order, radius=2), normal(4, 5), np.array(0.8)
    )


@pytest.mark.parametrize("name", ["gaussian", "sobel", "shift", "cubic zoom"])
def test_complex_pictures(name):
    check_transforms(partial(LINEAR[name], mode="constant", cval=1 + 2j), complex_normal(4, 5), order=1)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", [0, 1, 3, *(pytest.param(each, marks=slow) for each in (2, 4, 5))])
def test_by_coordinates(order, mode):
    def function(x, coordinates, cval):
        warp = partial(ndimage.map_coordinates, x, coordinates, order=order, mode=mode, cval=cval)
        return warp(), warp(prefilter=False)

    coordinates = np.concatenate([normal(2, 10) + 2, normal(2, 20) * 12], 1)
    check_derivatives(function, normal(5, 6), coordinates, np.array(0.5), order=1)


@pytest.mark.parametrize("mode", MODES)
def test_splines_on_long_and_short_axes(mode):
    check_derivatives(lambda x: ndimage.shift(x, (1.3, 0, -0.4), mode=mode), normal(140, 1, 2), order=1)


@pytest.mark.parametrize("order", [1, 3])
def test_by_shifts_and_matrices(order):
    def function(x, matrix, offset):
        options = {"order": order, "mode": "mirror"}
        return (
            ndimage.shift(x, offset, **options),
            ndimage.affine_transform(x, matrix, offset, (3, 4), **options),
            ndimage.affine_transform(x, matrix[0], offset, **options),
        )

    check_derivatives(function, normal(4, 5), normal(2, 2, seed=1), normal(2, seed=2), order=1)


@slow
@pytest.mark.parametrize("order", [1, 3])
def test_second_derivatives_and_batches_of_a_warp(order):
    check_transforms(partial(ndimage.map_coordinates, order=order), normal(5, 5), normal(2, 6) + 2)


@pytest.mark.parametrize("mode", ["constant", "wrap"])
def test_the_last_pixel_has_the_slope_from_inside(mode):
    gradient = fusegl.grad(lambda c, x: ndimage.map_coordinates(x, c, order=1, mode=mode).sum())
    assert_close(interpreted(gradient)(np.array([[0.0, 1, 2]]), np.array([1.0, 2, 5])), np.array([[1, 3, 3]]))


def test_nan_in_a_median_raises():
    gradient = interpreted(fusegl.grad(lambda x: ndimage.median_filter(x, 3).sum()))
    with pytest.raises(fusegl.TraceError, match=r"NaN.*Replace those values\."):
        gradient(np.full((3, 3), np.nan))


def test_binary_morphology_is_a_step_function():
    check_transforms(lambda x: x * ndimage.binary_closing(x > 0), normal(4, 5), order=1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, p: ndimage.gaussian_filter(x, p[0, 0]),
        lambda x, p: ndimage.gaussian_filter(x, p[0]),
        lambda x, p: ndimage.gaussian_filter(x, 1, truncate=p[0, 0]),
        lambda x, p: ndimage.zoom(x, p[0, 0], order=1),
        lambda x, p: ndimage.grey_dilation(x, structure=p),
        lambda x, p: ndimage.correlate(x + 0j, p * 1j).imag,
    ],
)
def test_a_parameter_without_a_derivative_raises(function):
    gradient = fusegl.jit(fusegl.grad(lambda p, x: function(x, p).sum()), fullgraph=True)
    with pytest.raises(fusegl.TraceError, match=r"test_ndimage\.py"):
        gradient(np.full((2, 2), 1.5, np.float32), normal(4, 5).astype(np.float32))


@pytest.mark.parametrize(
    "name",
    ["gaussian", *(pytest.param(each, marks=slow) for each in SAMPLE)],
)
def test_float32_shaders(name):
    function, x = (LINEAR | OTHERS)[name], normal(18, 21)
    if name in LINEAR:
        x[:10] = 2
    direction, weights = normal(18, 21, seed=1), normal(*function(x).shape, seed=2)
    narrow = weights.astype(np.float32)
    gradient = as_shaders(fusegl.grad(lambda x: (function(x) * narrow).sum()))(x.astype(np.float32))
    terms = differences(function, (x,), (direction,), 1e-7) * weights
    assert abs((gradient * direction).sum() - terms.sum()) < 1e-5 * abs(terms).sum()
