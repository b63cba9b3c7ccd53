"""Loading and calling ONNX models."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import fusegl
from benchmarks import models
from fusegl.cli import main
from tests.compiling import FRAGMENT
from tests.helpers import assert_same, device_with, normal, run_python

EXAMPLES = Path(__file__).parents[2] / "examples"
X, W = normal(3, 40), normal(40, 30, seed=1)
DENSE = """dense (float[batch, 40] x) => (float[batch, 30] y, int64[2] shape) {
    product = MatMul(x, w)
    y = Relu(product)
    shape = Shape(y)
}"""


def save(path, graph=DENSE, opset=17, **options):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}, "mine" : 1]> {graph}')
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, path, **options)
    return path


def dense(x):
    return {"y": np.maximum(x @ W, 0), "shape": np.array([len(x), 30])}


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "dense.onnx")


def test_any_batch_on_any_device_with_one_copy_of_the_weights(path, device, monkeypatch):
    model, uploads, upload = fusegl.onnx.load(path, device=device), [], device._driver.memory.upload
    monkeypatch.setattr(
        device._driver.memory, "upload", lambda array: uploads.append(array.shape) or upload(array)
    )
    for x in (X, X[:1], X[:0], X):
        assert_same(model(x=x), dense(x), 1e-5, 1e-5)
    assert uploads.count(W.shape) == 1
    assert (model.inputs, model.outputs) == (["x"], ["y", "shape"])


def test_it_is_an_ordinary_traced_function(path):
    model = fusegl.onnx.load(path)
    resident = model(x=fusegl.to_device(X, device_with(FRAGMENT)))["y"]
    assert_same(np.asarray(resident), dense(X)["y"], 1e-5, 1e-5)
    plan = model.lower(x=fusegl.Spec(X.shape, X.dtype))
    assert "Plan of dense" in str(plan)
    assert "Relu" in str(plan)
    assert plan.profile(x=X).kernels
    outer = fusegl.jit(lambda x: model(x=x * 2)["y"] + 1)
    assert_same(outer(X), dense(X * 2)["y"] + 1, 1e-5, 1e-5)
    assert len(outer.lower(X).kernels) == 1
    assert_same(pickle.loads(pickle.dumps(model))(x=X.tolist()), dense(X), 1e-5, 1e-5)


def test_an_input_that_decides_a_shape_joins_the_key(tmp_path):
    graph = "fold (float[3, 40] x, int64[n] half) => (float[] y) { shape = Add(half, half) y = Reshape(x, shape) }"
    model = fusegl.onnx.load(save(tmp_path / "fold.onnx", graph))
    for half in ([1, 30], [5, 6], [1, 30], [1, 3, 5]):
        assert_same(model(x=X, half=np.array(half))["y"], X.reshape(np.array(half) * 2))
    assert model.lower(x=X, half=[5, 6]) is model.lower(x=X + 1, half=[5, 6])
    with pytest.raises(fusegl.TraceError, match="'half' decides a shape"):
        model.lower(x=X, half=fusegl.Spec(2, "int64"))


def test_external_data_must_be_in_the_models_folder(tmp_path):
    (tmp_path / "model").mkdir()
    path = save(tmp_path / "model/dense.onnx", save_as_external_data=True, location="weights.bin")
    assert_same(fusegl.onnx.load(path)(x=X), dense(X), 1e-5, 1e-5)
    data = (tmp_path / "model/weights.bin").read_bytes()
    (tmp_path / "model/weights.bin").write_bytes(data[:100])
    with pytest.raises(ValueError, match="external data"):
        fusegl.onnx.load(path)
    (tmp_path / "weights.bin").write_bytes(data)
    proto = onnx.load(path, load_external_data=False)
    for location in ("../weights.bin", str(tmp_path / "weights.bin"), "missing.bin"):
        proto.graph.initializer[0].external_data[0].value = location
        path.write_bytes(proto.SerializeToString())
        with pytest.raises(ValueError, match="external data"):
            fusegl.onnx.load(path)


def test_all_that_is_unsupported_is_listed_at_load(tmp_path):
    graph = """odd (float[3] x, bool c) => (int64[] y, string[3] z) {
        a = mine.Magic(x)
        b = Relu<sparkle = 1>(a)
        y = If(c) <then_branch = yes () => (int64[] n) { n = Other(b) }, else_branch = no () => (int64[] u) { u = Rare(b) }>
        z = Identity(x)
    }"""
    with pytest.raises(fusegl.TraceError, match=r"mine\.Magic.*sparkle.*Other.*Rare.*STRING"):
        fusegl.onnx.load(save(tmp_path / "odd.onnx", graph))
    with pytest.raises(fusegl.TraceError, match="Clip with opset 5"):
        fusegl.onnx.load(save(tmp_path / "old.onnx", "old (float[3] x) => (float[3] y) { y = Clip(x) }", 5))


def test_a_truncated_file(path):
    data = path.read_bytes()
    for length in (0, 2, 50, len(data) // 2, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match="truncated"):
            fusegl.onnx.load(path)


@pytest.mark.parametrize(
    ("inputs", "error", "words"),
    [
        ({}, TypeError, r"'x' is missing.*float32\[batch,40\]"),
        ({"x": X, "z": X}, TypeError, "no input 'z'"),
        ({"x": X.astype(float)}, TypeError, r"'x' has the wrong dtype.*float32.*float64"),
        ({"x": X[0]}, ValueError, "'x' has the wrong rank"),
        ({"x": X.T}, ValueError, "'x' has the wrong shape"),
    ],
)
def test_bad_inputs(path, inputs, error, words):
    with pytest.raises(error, match=words):
        fusegl.onnx.load(path)(**inputs)


def test_the_backends_other_calls():
    node = onnx.helper.make_node("Add", ["a", "b"], ["c"])
    assert_same(fusegl.onnx.backend.run_node(node, [X, X]).c, X + X)
    assert fusegl.onnx.backend.supports_device("CPU")
    assert not fusegl.onnx.backend.supports_device("CUDA")


def test_the_command_line(path, tmp_path, capsys, monkeypatch):
    def fusegl_command(*words):
        monkeypatch.setattr(sys, "argv", ["fusegl", *map(str, words)])
        return main(), "".join(capsys.readouterr())

    np.save(tmp_path / "x.npy", X)
    assert "float32[1,40] x" in fusegl_command("inspect", path)[1]
    assert "GB/s" in fusegl_command("inspect", path, "x=float32[9,40]", "--profile")[1]
    assert fusegl_command("run", path, tmp_path / "x.npy", "--check", "-o", tmp_path / "y.npz")[0] == 0
    with np.load(tmp_path / "y.npz") as saved:
        assert_same(dict(saved), dense(X), 1e-5, 1e-5)
    for words in ([path], [tmp_path / "none.onnx"], [path, tmp_path / "x.npy", 1]):
        status, output = fusegl_command("run", *words)
        assert (status, output.count("\n")) == (1, 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", models.MODELS)
def test_real_models(name, tmp_path):
    make, most_dispatches, most_shaders = models.MODELS[name]
    path, inputs = make(tmp_path)
    model, session = fusegl.onnx.load(path), onnxruntime.InferenceSession(path)
    dispatches, shaders = models.counts(model.lower(**inputs))
    assert dispatches <= most_dispatches
    assert shaders <= most_shaders
    for each in (inputs, make(tmp_path, 2, 37)[1]):
        for got, want in zip(model(**each).values(), session.run(None, each), strict=True):
            assert_same(got, want, 0, 1e-4 * np.abs(want).max())
    peak = run_python(f"""
        import resource, fusegl.onnx
        device = fusegl.get_device()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        fusegl.onnx.load({str(path)!r})._on(device)
        print(1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before))
    """)
    assert int(peak.split()[0]) <= 3 * Path(path).stat().st_size


@pytest.mark.slow
def test_the_examples(tmp_path):
    def run(script, *words):
        done = subprocess.run(
            [sys.executable, EXAMPLES / script, *words], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()[0]

    assert "onions" in run("search_sentences.py", "how do I cook this?")
    run("export_resnet18.py")
    assert "cat" in run("classify_photo.py")
