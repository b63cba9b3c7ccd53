"""Fourier transforms that a software renderer hands to NumPy."""

import numpy as np
import pytest
import scipy.fft

import fusegl
from fusegl import Spec
from fusegl.compile import into_kernels, optimize
from fusegl.fusion.estimate import plain_call_reason
from fusegl.fusion.numpy_times import numpy_time
from fusegl.fusion.order import groups_in
from fusegl.passes import host_calls
from fusegl.runtime.run import crew
from tests.compiling import GPU_LIKE, LLVMPIPE, traced
from tests.helpers import assert_same, normal, run_python
from tests.live.helpers import assert_alike
from tests.science.test_fft import noise


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(host_calls, "host_call_reason", lambda *_: "The test says so.")


def handed(function, *args):
    """The results of the plan, which Arrays make sure of, and its routines."""
    jitted = fusegl.jit(function, fullgraph=True, host_calls=True)
    results = jitted(*map(fusegl.to_device, args))
    routines = [kernel._routine for kernel in jitted.lower(*args).kernels if kernel.on_host]
    return [np.asarray(each) for each in results], routines


@pytest.mark.parametrize("threads", [1, 3])
def test_the_bits_are_numpys_however_many_threads_share_the_work(threads, eager, monkeypatch):
    monkeypatch.setattr(crew, "size", lambda: threads)

    def calls(z, x):
        return [
            np.fft.fft2(z),
            np.fft.ifft(z.T[::-2], norm="ortho"),
            np.fft.rfftn(x),
            np.fft.irfft2(z, (350, 301)),
        ]

    args = noise(350, 300), normal(70, 60, 50)
    args[0][-1, -1] = np.inf  # which no thread may warn of
    got, routines = handed(calls, *args)
    with np.errstate(all="ignore"):
        assert_same(got, calls(*args))
    assert sorted(routines) == ["np.fft.fftn", "np.fft.ifftn", "np.fft.irfftn", "np.fft.rfftn"]


def evolve(psi, potential, drift):
    kick, norms, total = np.exp(-0.5j * potential), np.zeros(30, np.float32), np.zeros_like(psi)
    for step in range(30):
        psi = kick * np.fft.ifft2(drift * np.fft.fft2(kick * psi))
        norms[step] = np.sum(abs(psi[:2]) ** 2)
        total += psi
    return [psi, psi.imag * 2, norms, total]


def test_products_between_transforms_stay_on_the_host(eager):
    args = noise(6, 8), normal(6, 8), np.exp(1j * normal(8))
    got, routines = handed(evolve, *args)
    assert_alike(got, evolve(*args))
    assert routines == ["np.multiply", "np.fft.fftn", "np.multiply", "np.fft.ifftn", "np.multiply"]


def test_what_only_looks_like_a_product_is_left_to_shaders(eager):
    def calls(z, w):
        spectrum = np.fft.fft(z)
        swapped = np.stack([w.imag, w.real], -1).view(np.complex64)[..., 0]
        return [spectrum * w.conj(), spectrum * swapped, spectrum * w.real, spectrum * w[::-1] * w[0]]

    args = noise(3, 4), noise(3, 4)[::-1].copy()
    got, routines = handed(calls, *args)
    assert_alike(got, calls(*args))
    assert routines.count("np.multiply") == 2


def verdict(function, *specs, limits=LLVMPIPE):
    graph = traced(function, *specs)
    groups = list(groups_in(into_kernels(optimize(graph), limits, host_calls=True).regions))
    return plain_call_reason(graph, groups, limits), [group.ops[0] for group in groups if group.on_host]


def test_the_cost_model_chooses():
    def steps(psi, kick):
        for _ in range(50):
            psi = np.fft.ifft2(kick * np.fft.fft2(psi))
        return psi

    large, small = Spec((512, 512), "complex128"), Spec((32, 32), "complex128")
    assert verdict(steps, large, large) == ("", ["fftn", "multiply", "ifftn"])
    assert verdict(steps, small, small)[0]
    assert verdict(lambda z: scipy.fft.fft2(z), Spec((512, 512), "complex64"))[0]
    assert verdict(lambda z: np.fft.fft(z), Spec((512, 8), "complex128"), limits=GPU_LIKE)[1] == []


def test_numpys_time_for_complex_ops():
    def time(function):
        return numpy_time(traced(function, Spec((1 << 14,), "complex128")))

    product = time(lambda z: z * z)
    assert time(lambda z: z.real + z.imag) < 1.5 * product < time(lambda z: z / z) < time(lambda z: np.exp(z))


@pytest.mark.slow
def test_a_call_while_python_exits():
    code = """
        import atexit, numpy as np, fusegl
        z = np.ones((512, 512), complex)
        transform = fusegl.jit(lambda z: np.fft.fft2(z), host_calls=True)
        transform(z)
        atexit.register(lambda: print("sum", transform(z)[0, 0].real))
    """
    assert "sum 262144.0" in run_python(code)
