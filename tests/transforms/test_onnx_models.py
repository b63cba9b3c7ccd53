"""Derivatives and batches of whole ONNX models, by their inputs."""

import numpy as np
import onnx
import pytest

import fusegl
from benchmarks import models
from fusegl import TraceError
from fusegl.onnx._model import Model
from tests.helpers import flushes
from tests.onnx.test_keras import FOLDER, NAMES, inputs_for, loaded
from tests.onnx.text import model_of
from tests.transforms.helpers import (
    as_shaders,
    assert_close,
    check_derivatives,
    check_transforms,
    check_vmap,
    interpreted,
    normal,
    paired,
)

X = normal(3, 4)


def model_for(nodes, x=X, opset=21, **constants):
    return Model(model_of(nodes, opset, {"x": x}, **constants), "case", None)


def function_of(nodes, x=X, **options):
    model = model_for(nodes, x, **options)
    return lambda x: model(x=x)["y"]


def gradient_of(function):
    return fusegl.grad(lambda x: function(x).sum())


TIES = np.array([[1.0, 1, 1, 1], [2, 2, 0.5, 1], [0, 1, 3, 2]])


@pytest.mark.parametrize(
    "nodes",
    [
        "y = LogSoftmax(x)",
        "y = Softmax(x)",
        "y = ReduceLogSumExp(x, last)",
        "y = ReduceLogSum(x, last)",
        "total = ReduceSum(x, last) y = Log(total)",
        "y, all = SoftmaxCrossEntropyLoss(x, labels)",
        "moved = Add(x, one) rows = Unsqueeze(moved, first) y = GlobalLpPool<p = 3>(rows)",
    ],
)
def test_ties_and_ones_are_no_kinks(nodes):
    function = function_of(nodes, last=[-1], first=[0], labels=[0, 1, 2], one=1.0)
    check_derivatives(function, TIES, plain=interpreted(function))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_grid_on_the_pixels_has_the_slope_to_their_right(mode):
    grid = np.stack(np.meshgrid([-0.5, 0, 0.5], [-0.5, 0]), -1)[None]
    nodes = f'y = GridSample<mode = "{mode}", align_corners = 1>(image, x)'
    gradient = interpreted(gradient_of(function_of(nodes, grid, image=normal(1, 2, 5, 5))))
    assert_close(gradient(grid), gradient(grid + 1e-9))


IF = """total = ReduceSum<keepdims = 0>(x) is_positive = Greater(total, zero)
y = If<then_branch = yes () => (a) { root = Sqrt(total) a = Mul(x, root) },
       else_branch = no () => (b) { b = Sin(x) }>(is_positive)"""
LOOP = """last, rows = Loop<body = step (i, go, h) => (more, next, row) {
    more = Identity(go) product = Mul(h, x) next = Cos(product) row = Mul(next, h)
}>(three, yes, x) y = Add(last, rows)"""
WHILE = """y = Loop<body = step (i, go, h) => (more, next) {
    next = Mul(h, x) size = ReduceL1<keepdims = 0>(next) more = Less(size, bound)
}>(LIMIT, yes, x)"""
SCAN = """last, rows = Scan<num_scan_inputs = 1, scan_input_directions = [1], body = step (h, row) => (next, out) {
    sum = Add(h, row) next = Tanh(sum) out = Mul(next, row)
}>(start, x) y = Add(last, rows)"""
CONSTANTS = {"zero": 0.0, "three": 3, "fifty": 50, "yes": True, "bound": 100.0, "start": np.ones(4)}


@pytest.mark.parametrize(
    ("nodes", "x"),
    [
        (IF, abs(X)),
        (IF, -abs(X)),
        (LOOP, X),
        (WHILE.replace("LIMIT", "fifty"), X),
        (WHILE.replace("LIMIT", '""'), X),
        (SCAN, X),
    ],
    ids=["then", "else", "loop", "bounded while", "while", "scan"],
)
def test_control_flow(nodes, x):
    function = function_of(nodes, **CONSTANTS)
    check_transforms(function, x, plain=interpreted(function), order=1)


def test_each_row_takes_its_own_branch():
    function, rows = function_of(IF, **CONSTANTS), np.stack([abs(X), -abs(X)])
    assert_close(interpreted(fusegl.vmap(function))(rows), np.stack([*map(interpreted(function), rows)]))


@pytest.mark.parametrize("transform", [gradient_of, lambda f: lambda x: fusegl.jvp(f, [x], [x])])
def test_an_input_that_decides_a_shape_has_no_derivative(transform):
    x = np.array(2.0)
    function = function_of("y = Range(x, stop, step)", x, stop=5.0, step=1.0)
    np.testing.assert_array_equal(function(x), [2, 3, 4])
    with pytest.raises(TraceError, match=r"(?s)needs the value of an input.*test_onnx_models.py"):
        transform(function)(x)


def test_float16_is_differentiated_in_float32():
    x = np.float16(X * 200)  # whose squares overflow
    nodes = "square = Mul(x, x) mean = ReduceMean(square) y = Sqrt(mean)"
    found = as_shaders(gradient_of(function_of(nodes, x)))(x)
    assert found.dtype == np.float16
    assert_close(found, X / np.sqrt(np.mean(X * X)) / X.size, 2e-3)


def test_vmap_takes_a_model_itself():
    rows = np.float32(normal(5, 3, 4))
    model = model_for("y = Softmax(x)", rows[0])
    assert_close(fusegl.vmap(model)(x=rows)["y"], fusegl.nn.softmax(rows), 1e-5)


def by_embeddings(path, tokens):
    """The model with an input `embeddings` in place of its first lookup, and values for that."""
    proto = onnx.load(path)
    tables = {each.name: each for each in proto.graph.initializer if len(each.dims) == 2}
    lookup = next(each for each in proto.graph.node if each.op_type == "Gather" and each.input[0] in tables)
    embeddings = onnx.numpy_helper.to_array(tables[lookup.input[0]])[tokens]
    lookup.CopyFrom(onnx.helper.make_node("Identity", ["embeddings"], lookup.output))
    proto.graph.input.append(onnx.ValueInfoProto(name="embeddings"))
    return Model(proto, "by_embeddings", None), embeddings


def assert_gradient_matches_a_difference(model, inputs, name, step):
    """Along the gradient, where float32's differences are most accurate; and `jvp` along noise."""
    x, output = inputs[name], model.outputs[0]

    def loss(x):
        return np.sin(model(**inputs | {name: x})[output]).sum()

    gradient, noise = as_shaders(fusegl.grad(loss))(x), np.float32(normal(*x.shape, seed=1))
    size = np.linalg.norm(gradient)
    move = gradient / size * np.float32(step)
    before, after = (interpreted(loss)(each) for each in (x - move, x + move))
    np.testing.assert_allclose((after - before) / (2 * step), size, 1e-2)
    _, change = interpreted(fusegl.jvp(loss))([x], [noise])
    assert abs(change - paired(gradient, noise)[0]) < 1e-3 * size


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_keras_exports(name):
    model, session = loaded(name)
    inputs = inputs_for(session, 2, 5)

    def function(inputs):
        return model(**inputs)

    rows = {name: np.stack([x, x[::-1], x[:, ::-1]]) for name, x in inputs.items()}
    check_vmap(function, inputs, rows=(rows,), plain=interpreted(function), tolerance=1e-4)
    if "tokens" in inputs:
        model, inputs["embeddings"] = by_embeddings(FOLDER / f"keras_{name}.onnx", inputs["tokens"])
    assert_gradient_matches_a_difference(model, inputs, model.inputs[-1], 3e-3)


@pytest.mark.slow
def test_resnet(tmp_path, request):
    if flushes():  # some of its values are too small for such a driver
        request.applymarker(pytest.mark.underflows)
    path, inputs = models.resnet18(tmp_path, side=64)
    assert_gradient_matches_a_difference(fusegl.onnx.load(path), inputs, "images", 3e-3)


@pytest.mark.slow
def test_minilm_by_its_embeddings(tmp_path):
    path, inputs = models.minilm(tmp_path, 2, 16)
    model, inputs["embeddings"] = by_embeddings(path, inputs["input_ids"])
    assert_gradient_matches_a_difference(model, inputs, "embeddings", 1e-3)
