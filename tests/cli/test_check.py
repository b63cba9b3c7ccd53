"""`--check` fails any element that is wrong, and none that is right."""

import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cli.test_commands import fail, folder, succeed  # noqa: F401
from tests.helpers import normal

FUNCTIONS = """\
import numpy as np
import fusegl
from m import softmax, traced

def drops_small(x): return x * np.float32([1, 0, 0, 0] if traced(x) else 1)
def doubles_small(x): return x * np.float32(1e-9) * (2 if traced(x) else 1)
def off_by_one(x): return (x * 100).astype(np.int32) + traced(x)
def whole_off_by_one(x): return (np.rint(x * 9) * 2).astype(np.int32) + traced(x)
def one_off(x): return (x * 100).astype(np.int32) + (np.arange(x.size) == 7) * traced(x)
def one_flipped(x): return (x > 0.5) ^ ((np.arange(x.size) == 7) & traced(x))
def huge_off(x): return x + (2**62 + traced(x))
def sloppy_product(x): return x @ x.T + (0.02 if traced(x) else 0)
def cut_tail(x): return softmax(x * 9) * (softmax(x * 9) > (1e-9 if traced(x) else 0))
def off_centre(x): return x - x.mean() + (0.5 if traced(x) else 0)
def no_steps(x): return np.diff(x) * (0 if traced(x) else 1)
def swapped(x): return np.argsort(x)[np.arange(x.size) ^ (traced(x) & (np.arange(x.size) < 2))]
def conjugated(z): return z.conj() if traced(z) else z * 1
def backwards(x): return np.argsort(-x if traced(x) else x)

def order(x): return np.argsort(x)
def by_class(x): return x[(x * 9).astype(np.int32).argsort()] * 3
def off_mean(x): return x - x.mean()
def tall(x): return (x + 100) - (x + 100).mean(0)
def channels(x): return x - x.mean((0, 1))
def halves(x): return (x - 0.5).sum(0)
def distances(x): return (x * x).sum(1) + (x * x).sum(1)[:, None] - 2 * x @ x.T
def product(x): return x @ x[::-1].T
def sharp(x): return softmax(x * 40)
def centred(x): return (x - x.mean(0)).sum(0)
def running(x): return np.cumsum(x)
def gelu(x): return 2 * x * (1 + np.tanh(4 * x))
def identity(x): return np.sin(x) ** 2 + np.cos(x) ** 2 - 1
def levels(x): return (np.exp(np.sin(x)) * 20000).astype(np.uint16)
def in_place(x): x -= x.mean()
def spectrum(x): return np.fft.ifft2(np.fft.fft2(x) * 1j) - 1j * x
def phases(z): return np.exp(z * z.conj()) / z
def inverses(x): return np.linalg.inv(x) @ x
def from_bytes(x): return np.log1p(x.astype(np.float32)) - np.log(x + np.float32(1))

@fusegl.jit(precision=32)
def narrowed(x): return x[1:] - x[:-1]

def converges(x):
    step = lambda state: (np.cos(state[0]), abs(np.cos(state[0]) - state[0]).max())
    return fusegl.while_loop(lambda state: state[1] > 1e-6, step, (x, np.float32(1)))[0] * x - 0.739 * x
"""


@pytest.fixture(autouse=True)
def files(folder):
    Path("c.py").write_text(FUNCTIONS)
    np.save("a.npy", normal(200, 300))
    np.save("far.npy", 1e5 + normal(1000))
    np.save("wide.npy", np.float32([1e6, 50, 70, 90]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("drops_small wide.npy", "in 3 of 4 values; at [3] it is 0.0, not 90.0"),
        ("doubles_small x.npy", "in 35 of 35"),
        ("off_by_one a.npy", "error up to 1, in 60,000 of 60,000"),
        ("whole_off_by_one x.npy", "error up to 1, in 35 of 35"),
        ("one_off float32[9999]", "in 1 of 9,999 values; at [7]"),
        ("one_flipped float32[9999]", "in 1 of 9,999 values; at [7]"),
        ("huge_off int64[9]", "error up to 1, in 9 of 9"),
        ("sloppy_product a.npy", "error up to 0.02"),
        ("off_centre far.npy", "in 1,000 of 1,000"),
        ("no_steps far.npy", "it is"),
        ("swapped float32[999]", "in 2 of 999"),
        ("backwards int32[999]", "differs"),
        ("conjugated complex64[9]", "in 9 of 18"),
        ("cut_tail a.npy", "it is 0.0, not"),
    ],
)
def test_wrong_results_fail(fail, call, message):
    assert message in fail(f"run c.py:{call} --check")


@pytest.mark.parametrize(
    "call",
    [
        *(f"{name} a.npy" for name in ("product", "sharp", "centred", "running", "gelu", "identity")),
        *(f"{name} a.npy" for name in ("levels", "in_place", "converges")),
        *("off_mean far.npy", "tall float32[50000,3]", "distances a.npy"),
        *("channels float32[200,200,3]", "halves float16[300,999]"),
        *("order float32[100000]", "order int32[999]", "by_class float32[999]"),
        *("narrowed float64[9999]", "identity float16[9999]", "from_bytes uint8[99]"),
        *("spectrum float32[16,30]", "phases complex64[999]", "inverses float32[99,2,2]"),
    ],
)
def test_right_results_pass_though_they_cancel(succeed, monkeypatch, call):
    monkeypatch.setattr("fusegl.cli.check._MOST_CALLS", 1)
    assert "matches NumPy" in succeed(f"run c.py:{call} --check")


@pytest.mark.parametrize("baseline", ["onnxruntime", "onnx.reference"])
def test_a_model_names_its_baseline(succeed, monkeypatch, baseline):
    if baseline != "onnxruntime":
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        net (float[N, 300] x) => (float[N, 99] y, float[N, 99] z) { y = MatMul(x, w) z = Sigmoid(y) }
    """)
    model.graph.initializer.append(onnx.numpy_helper.from_array(normal(300, 99) / 2, "w"))
    onnx.save(model, "net.onnx")
    np.savez("a.npz", x=normal(200, 300).astype(">f4"), note="a batch")
    text = succeed("run net.onnx a.npz --check")
    assert f"y matches {baseline}" in text and f"x ({baseline} " in text
