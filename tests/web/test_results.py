"""What exported functions compute, in Chromium."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from scipy import ndimage, special

import fusegl
from benchmarks import accuracy
from benchmarks.workloads import WORKLOADS
from fusegl import nn
from fusegl.ir.dtypes import FLOAT32, SUPPORTED
from fusegl.ir.ops import OPS
from fusegl.web import compiling
from tests.helpers import few_of, normal
from tests.onnx.test_keras import inputs_for
from tests.transforms.test_records import Applied, arity
from tests.web.helpers import assert_alike

LARGER_MODELS = "bidirectional", "conv1d", "conv2d", "conv3d", "masked", "recurrent"
X, Y, V = normal(37, 21), normal(37, 21, seed=1), normal(21, seed=2)
FLOAT32_OPS = [op for op in OPS.values() if op.expression(FLOAT32) or op.name == "where"]
FLOAT32_OPS.remove(OPS["power_fraction"])  # whose exponent is a constant: see CASES


def operands(op):
    """With NaN, infinities and numbers of every size, but none that a GPU takes for zero."""
    args = accuracy.inputs([FLOAT32] * min(arity(op), 2), 300)
    args = [np.where(abs(each) < 1e-30, np.float32(0), each) for each in args]
    if op.name == "ldexp":
        args[1] = np.arange(len(args[0]), dtype=np.int32) % 41 - 20
    return [args[0] > 1, *args] if op.name == "where" else args


@pytest.mark.parametrize("ops", [FLOAT32_OPS[start::4] for start in range(4)], ids=range(4))
def test_every_op_in_float32(web, ops):
    with np.errstate(all="ignore"):
        functions = [Applied(op, operands(op)) for op in ops]

    def every_op(args):
        return [function(*each) for function, each in zip(functions, args, strict=True)]

    args = [each.args for each in functions]
    got, _ = web.call(web.export(every_op, args), args)
    with np.errstate(all="ignore"):
        for op, ours, function in zip(ops, got, functions, strict=True):
            want = function(*function.args)
            if op.ulp:  # NumPy's own error would come on top
                want = function(*(each.astype(float) for each in function.args)).astype(np.float32)
            atol = 1e-6 if op.name in ("logaddexp", "logaddexp2", "j0", "j1", "digamma", "gammaln") else 4e-37
            rtol = 2 * op.ulp * 2.0**-23
            np.testing.assert_allclose(ours, want, rtol, atol, err_msg=op.name, strict=True)


@pytest.mark.parametrize("name", few_of(WORKLOADS, "add_elu_sigmoid", "sobel", "softmax", "dense_relu"))
def test_the_workloads(web, name):
    function, make, _ = WORKLOADS[name]
    args = [each[tuple(slice(min(n, 45)) for n in each.shape)].copy() for each in make()]
    web.check(function, *args, rtol=1e-4, atol=1 if name == "photo_grade" else 1e-4)


def test_the_corrected_variant_where_division_is_inexact(web):
    name = web.export(lambda a, b: (a / b, np.sqrt(abs(a))), X, Y)
    script = """
        const gl = document.createElement("canvas").getContext("webgl2"), sources = [];
        const real = gl.shaderSource.bind(gl);
        gl.shaderSource = (shader, source) => {
            sources.push(source);
            real(shader, source.replaceAll("a / divisor", "a * (1.0000002 / divisor)"));
        };
        const f = await load({ gl });
        return [await f(...args), sources.at(-1).includes("mantissa_quotient")];
    """
    got, is_corrected = web.run(name, script, X, Y)
    assert is_corrected and len(compiling.VARIANTS) == 2
    assert_alike(got, (X / Y, np.sqrt(abs(X))), 0, 0)


def recurrent(h, xs, weights):
    return fusegl.scan(lambda h, x: (np.tanh(h @ weights + x), h.sum()), h, xs)


def heat(u, rate):
    for _ in range(40):
        u[1:-1, 1:-1] += rate * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


def halving(x, count):
    small = fusegl.while_loop(lambda x: abs(x).max() > 0.01, lambda x: x / 2, x)
    return small, fusegl.fori_loop(0, count, lambda i, y: np.roll(y, 1) + y[i], x[0])


def fading(x, rate):
    level = 1.0
    for _ in range(20):
        level *= rate
        x = x + level
    return x


def scattered(x, indices):
    sums = np.zeros((5, 21), np.float32)
    np.add.at(sums, indices % 5, x)
    x[indices[:9], 3] = 7
    return sums, np.sort(x, 0), x.argmax(1), np.cumsum(x, 1)[indices]


def loss(x, weights):
    for _ in range(20):
        x = np.tanh(x @ weights)
    return (x * x).sum()


def numbers(x, a, b):
    wave = np.exp(x * (1j * a) * (b + 2j) / (1 - a * 1j))
    listed = np.array([a * i for i in range(21)], np.float32)
    mixed = (
        math.cos(a) * 2**b - (a % 0.3) + a // -0.25 + np.sqrt(np.float32(b)) + math.log(b, 3) + sum([a, b])
    )
    return x * mixed + listed, wave, np.linspace(a, b, 300, dtype=np.float32)[::99], -a / b


CASES = {
    "scan": (recurrent, V, X, normal(21, 21) / 5),
    "in place": (heat, X, 0.2),
    "counts from the data": (halving, X, np.int32(7)),
    "a loop of Python floats": (fading, X, 0.9),
    "scatters and sorts": (scattered, X, np.arange(37) * 7 % 11),
    "a loop in one shader": (lambda x: fusegl.fori_loop(0, 20, lambda i, y: y * 0.5 + 1, x), X),
    "a constant power": (lambda x: abs(x) ** 2.4, X),
    "views": (lambda x: (x.T, x[1:, ::2], x, x[0, 0], x[:0], np.arange(3)), X),
    "science": (lambda x: (np.fft.rfft(x[:, :16]), ndimage.gaussian_filter(x, 1), special.erf(x)), X),
    "your own GLSL": (lambda x: tripled(x), X),
}
tripled = fusegl.elementwise("x", "float y = 0.0; for (int i = 0; i < 3; i++) y += x; return y;")


@pytest.mark.parametrize("name", CASES)
def test_whole_programs(web, name):
    web.check(*CASES[name], atol=1e-5, plain=(lambda x: 3 * x) if name == "your own GLSL" else None)


def test_floats_stay_run_time_values(web):
    web.check(fusegl.jit(numbers, precision=32), X, 0.7, 1.25, examples=(X, 0.1, 3.0), atol=1e-4)


def test_a_gradient(web):
    def by_hand(x, weights):
        states = [x]
        for _ in range(20):
            states.append(np.tanh(states[-1] @ weights))
        cotangent, total = 2 * states[-1], np.zeros_like(weights)
        for before, after in zip(states[-2::-1], states[:0:-1], strict=True):
            cotangent = cotangent * (1 - after**2)
            total, cotangent = total + before.T @ cotangent, cotangent @ weights.T
        return total

    web.check(fusegl.grad(loss, 1), X[:4, :8].copy(), normal(8, 8) / 3, plain=by_hand, rtol=1e-3, atol=1e-4)


def test_every_dtype(web):
    arrays = [np.arange(-3, 4).astype(dtype) for dtype in SUPPORTED]
    arrays.append(np.array([2**62 + 1, -(2**53) - 1]))
    web.check(fusegl.jit(lambda arrays: [each[::-1] + each for each in arrays], precision=32), arrays)


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    gain: float


def test_structures(web):
    def function(model, pair, mode):
        return {
            "y": nn.relu(model["layer"].weights * model["layer"].gain + pair[0]),
            "more": (mode, 3, None, math.inf),
        }

    web.check(function, {"layer": Layer(X, 0.5)}, (V, 2.0), "same")


@pytest.mark.parametrize(
    "name", ["dense", *(pytest.param(name, marks=pytest.mark.slow) for name in LARGER_MODELS)]
)
def test_a_keras_model(web, name):
    path = Path(__file__).parents[1] / f"onnx/models/keras_{name}.onnx"
    session = onnxruntime.InferenceSession(path)
    inputs = inputs_for(session, 2)
    specs = [fusegl.Spec(each.shape, each.dtype) for each in inputs.values()]
    got, _ = web.call(web.export(fusegl.onnx.load(path), *specs), *inputs.values())
    assert_alike(list(got.values()), session.run(None, inputs), 1e-4, 1e-5)
