"""`np.fft` and `scipy.fft`: their arguments, and their shaders."""

import numpy as np
import pytest
import scipy.fft

import fusegl
from fusegl import Spec
from fusegl.compile import into_kernels, optimize
from fusegl.ir.interpreter import Interpreter
from fusegl.library_call import as_complex, as_pairs
from fusegl.passes.expand import expand
from tests.compiling import FRAGMENT, GPU_LIKE, LLVMPIPE, TARGETS, labels, lower, traced
from tests.helpers import ES_MINIMUM, TINY, device_with, has_doubles, normal, ran_as_shaders, traces_of
from tests.live.helpers import assert_alike, jit_everything, jit_ordinarily

LIBRARIES = pytest.mark.parametrize("fft", [np.fft, scipy.fft], ids=["numpy", "scipy"])
NORMS = (None, "backward", "ortho", "forward")


def noise(*shape, dtype=np.float32):
    return normal(*shape, dtype=dtype) + 1j * normal(*shape, seed=1, dtype=dtype)


def input_for(name, *shape, dtype=np.float32):
    is_real = name.startswith(("rfft", "ihfft")) or "dct" in name
    return normal(*shape, dtype=dtype) if is_real else noise(*shape, dtype=dtype)


def in_shaders(function, *args, device=None):
    jitted = fusegl.jit(function, fullgraph=True, host_calls=False, device=device)
    results = jitted(*args)
    assert ran_as_shaders(jitted.lower(*args))
    return results


def check(function, *args, device=None):
    assert_alike(in_shaders(function, *args, device=device), function(*args), 3e-6)


def expanded(function, x, limits=LLVMPIPE):
    """NumPy runs the stages that shaders would, which needs no compiling."""
    graph = traced(function, x)
    stages = expand(optimize(graph), limits)
    results = Interpreter(stages, None).run([as_pairs(x) if x.dtype.kind == "c" else x], [])
    kinds = (node.dtype.kind for node in graph.outputs)
    return [as_complex(each) if kind == "c" else each for each, kind in zip(results, kinds, strict=True)]


def check_expanded(function, x):
    assert_alike(expanded(function, x), function(x), 3e-6)


@LIBRARIES
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_lengths_axes_and_norms(fft, name):
    function = getattr(fft, name)

    def calls(x):
        resized = [function(x, n, 0) for n in (1, 2, 3, np.int64(4), 9, 12)]
        return [*resized, *(function(x, axis=-2, norm=norm) for norm in NORMS), function(x.T[::-1])]

    check_expanded(calls, input_for(name, 5, 4, 3))


@pytest.mark.parametrize(
    ("fft", "stem"),
    [
        *((fft, stem) for fft in (np.fft, scipy.fft) for stem in ("fft", "ifft", "rfft", "irfft")),
        *((scipy.fft, stem) for stem in ("hfft", "ihfft")),
    ],
)
def test_several_axes(fft, stem):
    two, many = getattr(fft, f"{stem}2"), getattr(fft, f"{stem}n")

    def calls(x):
        return [
            *(two(x), two(x, (3, 7)), two(x, axes=(2, 0), norm="ortho"), many(x), many(x, axes=[1])),
            *(many(x, (-1, 6), (0, -2), "forward"), many(x, s=np.array([2, 1, -1]), axes=range(3))),
        ]

    check_expanded(calls, input_for(stem, 2, 4, 3))


def test_scipys_own_arguments():
    def calls(x):
        return [
            scipy.fft.fftn(x, 3),
            scipy.fft.ifftn(x, (2, 5), workers=-1, plan=None),
            scipy.fft.irfftn(x=x, axes=0),
            scipy.fft.fft(x + 1, None, -1, None, True, 2),
            scipy.fft.fftn(x, axes=()) + 1,
        ]

    check_expanded(calls, noise(3, 4))


@LIBRARIES
@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "i8", "f4", "f8", ">f4", "c8", ">c16"])
def test_dtypes(fft, dtype):
    x = (np.arange(6) % 4).astype(dtype)

    def calls(x):
        return [fft.fft(x), fft.ifft(x, norm="ortho"), fft.irfft(x), fft.hfft(x), fft.rfft(x.real)]

    assert_alike(expanded(calls, x.astype(x.dtype.newbyteorder("="))), calls(x), 3e-6)
    assert [node.dtype for node in traced(calls, x).outputs] == [each.dtype for each in calls(x)]


def test_float16():
    """SciPy takes it for float32. NumPy's norm is a float16, so NumPy makes the call."""
    x = normal(2, 6, dtype=np.float16)
    check_expanded(lambda x: [scipy.fft.rfft(x), scipy.fft.dct(x)], x)

    def calls(x):
        return np.fft.ifft(x), np.fft.irfft(x), np.fft.rfft2(x, (3, 5))

    assert_alike(fusegl.jit(calls, host_calls=False)(x), calls(x), 0)


@pytest.mark.parametrize("name", ["dct", "idct"])
@pytest.mark.parametrize("kind", [2, 3])
def test_cosine_transforms(name, kind):
    one, many = getattr(scipy.fft, name), getattr(scipy.fft, f"{name}n")

    def calls(x):
        return [
            *(one(x, kind, n, 0) for n in (1, 2, 3, 7)),
            *(one(x, kind, norm=norm, orthogonalize=way) for norm in NORMS for way in (None, False, True)),
            *(many(x, kind, norm="ortho"), many(x, kind, (6,)), many(x > 0, kind, axes=[0])),
        ]

    check_expanded(calls, normal(5, 4))


def test_other_trigonometric_transforms_are_host_calls():
    def calls(x):
        return (
            scipy.fft.dct(x, 1, overwrite_x=False),
            scipy.fft.idctn(x + 1, 4, (3, 6), overwrite_x=True),
            scipy.fft.dst(x, norm="ortho"),
            scipy.fft.dct(x * 1j, n=3, axis=0),
        )

    x, jitted = normal(5, 4), fusegl.jit(calls, fullgraph=True, host_calls=False)
    assert_alike(jitted(x), calls(x), 3e-6)
    assert sum(kernel.on_host for kernel in jitted.lower(x).kernels) == 4


@pytest.mark.parametrize(
    "call",
    [
        lambda fft, x: fft.fft(x, 0),
        lambda fft, x: fft.ifft(x, -1),
        lambda fft, x: fft.fft(x, 2.0),
        lambda fft, x: fft.fft(x, axis=2),
        lambda fft, x: fft.fft(x, norm="both"),
        lambda fft, x: fft.fft(x[0, 0]),
        lambda fft, x: fft.fft(x[:, :0]),
        lambda fft, x: fft.rfft(x * 1j),
        lambda fft, x: fft.irfft(x[:, :1]),
        lambda fft, x: np.fft.irfft2(x[:, :1]),
        lambda fft, x: fft.fft2(x[0]),
        lambda fft, x: fft.fftn(x, (2, 2), (0,)),
        lambda fft, x: fft.rfftn(x, axes=()),
        lambda fft, x: fft.fftshift(x, 2),
        lambda fft, x: fft.fft(x, shape=3),
        lambda fft, x: scipy.fft.fftn(x, axes=(0, 0)),
        lambda fft, x: scipy.fft.fft(x, workers=0),
        lambda fft, x: scipy.fft.fft(x, plan="mine"),
        lambda fft, x: scipy.fft.dct(x, 5),
        lambda fft, x: scipy.fft.dct(x, 1, 1),
    ],
)
@LIBRARIES
def test_errors_are_the_librarys(fft, call):
    x = normal(3, 4)
    with pytest.raises(Exception) as theirs:
        call(fft, x)
    with pytest.raises(theirs.type):
        traced(lambda x: call(fft, x), x)


def test_numpys_deprecation_comes_from_the_users_line():
    with pytest.warns(DeprecationWarning, match="should not be `None`") as caught:
        check_expanded(lambda x: [np.fft.rfftn(x, (3,))], normal(2, 4))
    assert {each.filename for each in caught} == {__file__}


@LIBRARIES
def test_empty_arrays(fft):
    check(lambda x: (fft.fft(x), fft.irfft(x), fft.rfft(x, 4, 0), fft.ifft2(x, (2, 2))), normal(0, 3))


def test_out():
    def calls(z, x):
        same = np.fft.fft2(z, out=z) is z
        np.fft.irfft(z[:, :3], out=x)
        columns = np.zeros((3, 2), np.complex64)
        np.fft.rfft(x, out=columns.T)
        kept = np.ones_like(z)
        return same, z, x, columns, np.fft.ifft2(z, out=kept), kept

    assert_alike(in_shaders(calls, noise(2, 4), normal(2, 4)), calls(noise(2, 4), normal(2, 4)), 3e-6)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.fft.fft(x, out=np.zeros(x.shape, np.complex128)),
        lambda x: np.fft.fftn(x, axes=(0, 0)),
        lambda x: scipy.fft.irfft2(x[:, :1]),
    ],
)
def test_rare_arguments_get_the_librarys_answer(function):
    assert_alike(jit_everything(function)(noise(3, 4)), function(noise(3, 4)), 3e-6)


@LIBRARIES
def test_shifts_and_frequencies(fft):
    def calls(x, z, d):
        shifts = fft.fftshift(x), fft.ifftshift(x), fft.fftshift(z, 0), fft.ifftshift(z, axes=(-1,))
        return *shifts, x * fft.fftfreq(5, d), fft.rfftfreq(6, d=2 * d), fft.fftfreq(4)

    jitted = fusegl.jit(calls, fullgraph=True, host_calls=False)
    traces = traces_of(jitted)
    for d in 0.1, 0.3:
        args = np.arange(20, dtype=np.int32).reshape(4, 5), noise(3, 2), d
        assert_alike(jitted(*args), calls(*args), 1e-6)
    assert len(traces) == 1


def test_a_transform_is_one_node():
    graph = optimize(traced(lambda x: np.fft.ifftn(x), Spec((4, 6, 17), "complex64")))
    assert labels(graph) == ["ifftn"]


def error(got, exact):
    return float(np.linalg.norm(got - exact) / np.linalg.norm(exact))


def check_accuracy(run, name, length, dtype):
    """Against SciPy, as NumPy computes some float32 transforms in float64."""
    function = getattr(scipy.fft, name)
    x = input_for(name, max(1, 600 // length), length // 2 + 1 if name == "irfft" else length, dtype=dtype)
    exact = function(x.astype(np.promote_types(x.dtype, np.longdouble)), n=length)
    ours = error(run(lambda x: function(x, n=length), x), exact)
    assert ours <= 4 * error(function(x, n=length), exact), (name, length)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("limits", [LLVMPIPE, FRAGMENT], ids=["compute", "fragment"])
def test_error_of_the_stages(limits, dtype):
    lengths = {
        "fft": (3, 7, 12, 13, 17, 512, 1009),
        "rfft": (10, 34, 45),
        "irfft": (6, 19, 40),
        "dct": (9, 16),
    }
    for name in lengths:
        for length in lengths[name]:
            check_accuracy(lambda *args: expanded(*args, limits)[0], name, length, dtype)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "dct", "idct"])
def test_error_of_the_shaders(name):
    lengths = [*range(3, 20), 23, 25, 30, 32, 49, 64, 97, 121, 169, 360, 1024, 4099, 30030, 1 << 16, 100_003]
    for length in np.random.default_rng(list(name.encode())).choice(lengths, 16, replace=False).tolist():
        check_accuracy(in_shaders, name, length, np.float64 if length % 3 and has_doubles() else np.float32)


def test_on_each_class_of_device(device):
    check(lambda x: np.fft.irfft2(np.fft.rfft2(x) * 1j, x.shape), normal(3, 24), device=device)


def test_primes_and_cosines_in_shaders():
    check(lambda z, x: (np.fft.ifft(z), scipy.fft.dct(x, axis=0), scipy.fft.idct(x)), noise(17), normal(6, 5))


@pytest.mark.slow
def test_large_and_awkward_on_each_class_of_device(device):
    check(
        lambda z, x: (np.fft.fft2(z), scipy.fft.dctn(x, norm="ortho")),
        noise(128, 101),
        normal(30, 7),
        device=device,
    )


def test_real_ends_are_exact():
    """So that the phase of a negative mean is pi. The inverse ignores their imaginary parts, even NaN."""
    spectrum = noise(3, 5)
    spectrum.imag[:, [0, -1]] = np.nan
    even, odd = expanded(lambda x: [np.fft.rfft(x), np.fft.rfft(x, 17)], normal(3, 8))
    for ends in even.imag[:, [0, -1]], odd.imag[:, 0]:
        assert not ends.any()
        assert not np.signbit(ends).any()
    check_expanded(lambda z: [np.fft.irfft(z)], spectrum)


def test_nan_and_infinity_stay_in_their_rows():
    z = noise(3, 24)
    z[0, 5], z[2, 7] = np.nan, np.inf
    got = in_shaders(lambda z: np.fft.fft(z), z)
    assert not np.isfinite(got[[0, 2]]).any()
    assert_alike(got[1], np.fft.fft(z[1]), 3e-6)


def test_in_a_rolled_loop():
    def evolve(psi, kick):
        for _ in range(40):
            psi = kick * np.fft.ifft(np.fft.fft(psi) * kick)
        return psi

    args = noise(2, 4), np.exp(1j * normal(4))
    assert_alike(in_shaders(evolve, *args), evolve(*args), 1e-5)


@pytest.mark.parametrize("jit", [jit_everything, jit_ordinarily])
def test_in_a_live_call(jit):
    def spectra(x):
        power = abs(np.fft.rfft(x * 2)) ** 2
        print(end="")
        return scipy.fft.fftshift(power), scipy.fft.dct(x.T, axis=0), np.fft.ifft(x.T)

    assert_alike(jit(spectra)(normal(3, 4)), spectra(normal(3, 4)), 3e-6)


def test_on_arrays():
    z = noise(3, 4)
    assert_alike(np.asarray(np.fft.ifft(fusegl.to_device(z))), np.fft.ifft(z), 3e-6)


def kernels(function, spec, limits):
    return len(lower(function, spec, limits=limits).kernels)


@pytest.mark.parametrize("limits", [LLVMPIPE, GPU_LIKE, FRAGMENT], ids=["llvmpipe", "gpu", "fragment"])
@pytest.mark.parametrize(
    ("name", "dtype"), [("fft", "complex64"), ("rfft", "float32"), ("irfft", "complex64")]
)
def test_elementwise_work_fuses_before_and_after(name, dtype, limits):
    function, spec = getattr(np.fft, name), Spec((64, 33 if name == "irfft" else 64), dtype)
    window = np.hanning(spec.shape[1]).astype(np.float32)
    alone = kernels(lambda x: function(x), spec, limits)
    assert kernels(lambda x: abs(function(x * window + 1)) ** 2, spec, limits) == alone <= 4


@pytest.mark.parametrize("limits", [LLVMPIPE, GPU_LIKE], ids=["llvmpipe", "gpu"])
def test_a_kernel_for_each_stage_and_no_other(limits):
    def count(function, dtype="complex64"):
        graph = optimize(traced(function, Spec((40, 256), dtype)))
        return len(into_kernels(graph, limits).regions)

    assert count(lambda z: np.fft.fft(z)) == 2
    assert count(lambda x: np.log1p(abs(np.fft.fft(np.exp(1j * x)))), "float64") == 2
    assert count(lambda z: np.fft.irfft(z[:, :129] * z[0, :129]) * np.hanning(256)) == 2
    assert count(lambda z: (lambda w: (abs(w), np.angle(w)))(np.fft.ifft(z))) == 2
    assert count(lambda z: sum(np.fft.fft(z + shift) for shift in range(4)), "complex128") == 8


@pytest.mark.parametrize("limits", [None, TINY, pytest.param(ES_MINIMUM, marks=pytest.mark.slow)])
def test_work_after_the_last_stage(limits):
    def calls(z, w):
        a, b, c, d = (np.fft.fft(z * w + shift) for shift in range(4))
        np.fft.ifft(z, out=z)
        return np.where(a.real > 0, a * w[0], 1j), a.imag, b[:, ::-1] + b, (c + 1).T.copy(), d.real > 0, z

    got = in_shaders(calls, noise(5, 4), noise(5, 4)[::-1].copy(), device=device_with(limits))
    assert_alike(got, calls(noise(5, 4), noise(5, 4)[::-1].copy()), 3e-6)


def test_a_stage_that_reads_many_arrays(device):
    check(lambda *x: np.fft.fft(sum(x)) * x[0], *normal(9, 3, 4), device=device)


def test_unfused():
    z = noise(3, 2)
    assert_alike(fusegl.jit(lambda z: abs(np.fft.fft(z)), fuse=False)(z), abs(np.fft.fft(z)), 3e-6)


def test_the_stages_grow_as_the_logarithm_even_for_a_prime():
    graph = expand(optimize(traced(lambda z: np.fft.fft(z), Spec((65537,), "complex64"))), GPU_LIKE)
    assert labels(graph).count("butterflies") == 10
    assert max(node.size for node in graph.nodes) < 2 * 3 * 65537


def test_complex64_needs_no_float64():
    compiled = lower(
        lambda x: scipy.fft.idct(np.fft.ifft(x).real), Spec((17,), "float32"), limits=TARGETS["es"]
    )
    assert all(node.dtype != np.float64 for node in compiled._simplified.nodes)
