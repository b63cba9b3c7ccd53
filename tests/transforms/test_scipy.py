"""Derivatives and batches of `scipy.special`, `scipy.signal` and the Fourier transforms."""

from functools import partial

import numpy as np
import pytest
from scipy import fft, signal, special

import fusegl
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_transforms,
    check_vmap,
    complex_normal,
    interpreted,
    normal,
)

slow = pytest.mark.slow
SCORES = {
    "random": normal(2, 4),
    "zeros": np.zeros((2, 4)),
    "ties": np.array([[1.0, 3, 3, 0], [2, 2, 2, -50]]),
}


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("function", [special.softmax, special.log_softmax, special.logsumexp])
def test_the_softmax_family(function, scores):
    check_transforms(lambda x: (function(x), function(x, axis=1)), SCORES[scores])


@pytest.mark.parametrize(
    "scores", ["ties", *(pytest.param(each, marks=slow) for each in ("random", "zeros"))]
)
def test_weighted_sums_of_exponentials(scores):
    def function(a, b):
        return special.logsumexp(a, 1, b, keepdims=True), special.logsumexp(a, None, -b, return_sign=True)

    check_transforms(function, SCORES[scores], np.array([2, 0, 1, -0.25]))


@slow
def test_complex_scores():
    def function(a, b):
        sums = special.logsumexp(a, 1), special.logsumexp(a, 0, b, return_sign=True)
        return sums, special.softmax(a), special.log_softmax(a, 1)

    check_transforms(function, complex_normal(2, 3), complex_normal(2, 3, seed=1))


def test_scores_of_minus_infinity():
    def function(x):
        masked = x + np.array([0, -np.inf, 0, 0])
        return (
            special.softmax(masked, 1),
            special.log_softmax(masked, 1)[:, ::2],
            special.logsumexp(masked, 1),
        )

    check_derivatives(function, normal(2, 4))


def test_float32_shaders_of_logsumexp():
    x = np.array([[0, 0, 0, 0], [90, 90, -np.inf, 89], [1, 2, 3, 4]], np.float32)
    gradient = as_shaders(fusegl.grad(lambda x: special.logsumexp(x, 1).sum()))(x)
    assert_close(gradient, special.softmax(x, 1))


def test_a_complex_special_function_has_batches_but_no_derivative():
    check_vmap(special.erf, complex_normal(3))
    with pytest.raises(fusegl.TraceError, match=r"(?s)through erf.*test_scipy\.py"):
        interpreted(fusegl.grad(lambda z: special.erf(z).real.sum()))(complex_normal(3))


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("name", ["dct", "dst", "idct", "idst"])
def test_cosine_and_sine_transforms(name, kind):
    def function(x):
        transform = partial(getattr(fft, name), x, kind)
        return transform(), transform(4, 0, "ortho"), transform(4, norm="forward", orthogonalize=True)

    check_derivatives(function, normal(3, 5), order=1)


@pytest.mark.parametrize("name", ["dctn", "idstn"])
def test_such_transforms_of_complex_pictures(name):
    check_transforms(lambda z: getattr(fft, name)(z, s=(4, 3), norm="ortho"), complex_normal(3, 4))


@slow
@pytest.mark.parametrize("module", [np.fft, fft])
@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("stem", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_fourier_transforms(stem, norm, module):
    def function(x):
        results = [getattr(module, stem)(x, n, norm=norm) for n in (None, 3, 8)]
        if hasattr(module, f"{stem}n"):
            results += getattr(module, f"{stem}2")(x), getattr(module, f"{stem}n")(x, (3, 4), (1, 0), norm)
        return results

    check_transforms(function, normal(4, 5) if stem in ("rfft", "ihfft") else complex_normal(4, 5))


def test_shifts_and_hermitian_transforms():
    check_transforms(
        lambda x: fft.ifftshift(np.fft.hfft(np.fft.fftshift(fft.ihfft(x)))), normal(3, 5), order=1
    )


def test_a_float16_transform():
    gradient = interpreted(fusegl.grad(lambda x: (abs(np.fft.fft(x)) ** 2).sum()))
    x = normal(8).astype(np.float16)
    assert_close(gradient(x), 16 * x, 2e-3)


CONVOLUTIONS = {
    "fftconvolve": signal.fftconvolve,
    "convolve": partial(signal.convolve, method="direct"),
    "correlate": partial(signal.correlate, method="fft"),
    "convolve2d": partial(signal.convolve2d, boundary="symm"),
    "correlate2d": partial(signal.correlate2d, boundary="wrap"),
}


@pytest.mark.parametrize(
    ("random", "mode"),
    [
        (normal, "same"),
        *(pytest.param(complex_normal, each, marks=slow) for each in ("full", "same", "valid")),
    ],
)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(name, random, mode):
    check_transforms(lambda a, b: CONVOLUTIONS[name](a, b, mode), random(5, 6), random(3, 4, seed=1), order=1)


def test_a_fill_value_and_a_kernel_with_zeros():
    def function(a, b, fill):
        return signal.convolve2d(a, b, fillvalue=fill)

    check_transforms(function, normal(3, 3), np.eye(2), np.array(0.0))


def test_a_convolution_that_the_host_makes():
    a, b = normal(6).astype(np.float16), normal(3).astype(np.float16)
    gradient = interpreted(fusegl.grad(lambda a, b: signal.convolve(a, b).sum()))(a, b)
    assert_close(gradient, np.full(6, b.sum()), 2e-3)
