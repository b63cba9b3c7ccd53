"""What ONNX's node tests leave out of the layers and of control flow, against onnxruntime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

from fusegl.onnx import backend

HEADER = '<ir_version: 10, opset_import: ["" : 22]>'


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def parsed(text):
    return onnx.parser.parse_model(HEADER + text)


def one_node(op, inputs, outputs, **attributes):
    sources = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    node = onnx.helper.make_node(op, list(inputs), outputs, **attributes)
    graph = onnx.helper.make_graph([node], op, sources, [onnx.ValueInfoProto(name=name) for name in outputs])
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 22)])


def assert_agree(model, *calls):
    ours, theirs = backend.prepare(model), onnxruntime.InferenceSession(model.SerializeToString())
    for call in calls:
        inputs = {name: np.asarray(value) for name, value in call.items()}
        for got, want in zip(ours.run(inputs), theirs.run(None, inputs), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        (
            "RNN",
            {"direction": "reverse", "activations": ["LeakyRelu"], "activation_alpha": [0.3], "clip": 2.0},
        ),
        ("GRU", {"direction": "bidirectional", "linear_before_reset": 1, "clip": 0.7}),
        (
            "GRU",
            {"activations": ["HardSigmoid", "Elu"], "activation_alpha": [0.3, 0.6], "activation_beta": [0.4]},
        ),
        ("LSTM", {"direction": "bidirectional", "clip": 0.7}),
        ("LSTM", {"input_forget": 1, "activations": ["Sigmoid", "Softsign", "Relu"]}),
    ],
)
def test_recurrent_options_with_uneven_lengths(op, attributes):
    sides = 2 if attributes.get("direction") == "bidirectional" else 1
    rows = 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    inputs = {"x": normal(5, 4, 2), "w": normal(sides, rows, 2), "r": normal(sides, rows, 3)}
    inputs |= {"b": normal(sides, 2 * rows), "lengths": np.int32([5, 2, 0, 1]), "h": normal(sides, 4, 3)}
    outputs = ["y", "last_h"]
    if op == "LSTM":
        inputs |= {"c": -inputs["h"], "p": normal(sides, 9)}
        outputs.append("last_c")
    model = one_node(op, inputs, outputs, hidden_size=3, **attributes)
    assert_agree(model, inputs)
    with pytest.raises(ValueError, match="sequence_lens must be between 0 and 5"):
        backend.run_model(model, inputs | {"lengths": np.int32([6, 1, 1, 1])})


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Conv", {"auto_pad": "SAME_LOWER", "strides": [2, 3], "group": 2}),
        ("ConvTranspose", {"auto_pad": "SAME_LOWER", "strides": [2, 1], "group": 2}),
        ("ConvTranspose", {"output_shape": [10, 12], "strides": [2, 2]}),
        (
            "ConvTranspose",
            {"pads": [0, 2, 1, 0], "output_padding": [1, 0], "strides": [2, 3], "dilations": [1, 2]},
        ),
    ],
)
def test_uneven_padding(op, attributes):
    inputs = {"x": normal(2, 4, 5, 6), "w": normal(4, 2, 3, 2)}
    assert_agree(one_node(op, inputs, ["y"], **attributes), inputs)


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_gives_the_first_of_equal_maxima(order):
    inputs = {"x": (normal(2, 3, 5, 6) > 0.5).astype(np.float32)}
    options = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 0, 0], "ceil_mode": 1}
    assert_agree(one_node("MaxPool", inputs, ["y", "places"], storage_order=order, **options), inputs)


def test_only_the_chosen_branch_can_fail():
    model = parsed("""
        guarded (float[5] x, int64 i) => (float y) <int64 n = {5}> {
            inside = Less(i, n)
            y = If (inside) <
                then_branch = a () => (float picked) { picked = Gather(x, i) },
                else_branch = b () => (float total) { total = ReduceSum <keepdims = 0> (x) }
            >
        }""")
    assert_agree(model, *({"x": normal(5), "i": np.int64(i)} for i in (3, 9)))
    with pytest.raises(IndexError):
        backend.run_model(model, {"x": normal(5), "i": np.int64(-9)})


def test_branches_of_different_shapes():
    model = parsed("""
        either (float[5] x, bool c) => (float[n] y) {
            y = If (c) <
                then_branch = a () => (float[10] twice) { twice = Concat <axis = 0> (x, x) },
                else_branch = b () => (float[5] negated) { negated = Neg(x) }
            >
        }""")
    assert_agree(model, *({"x": normal(5), "c": c} for c in (True, False)))


DOUBLING = """
    doubling (float[n] x, int64 most, bool go) => (float[m] y %s) <float bound = {100}> {
        y %s = Loop (most, go, x) <body = b (int64 i, bool c, float[a] v) => (bool more, float[b] next %s) {
            next = %s
            size = ReduceL1 <keepdims = 0> (next)
            more = Less(size, bound)
        }>
    }"""


@pytest.mark.parametrize("step", ["Add(v, v)", "Concat <axis = 0> (v, v)"])
@pytest.mark.parametrize("has_rows", [False, True])
def test_loop_that_the_data_ends(step, has_rows):
    rows = (", float[k] sizes", ", sizes", ", float size") if has_rows else ("", "", "")
    calls = [{"x": np.float32([4, 5]), "most": np.int64(most), "go": True} for most in (2, 50)]
    assert_agree(parsed(DOUBLING % (*rows, step)), *calls, calls[0] | {"go": has_rows})


def test_rows_that_much_data_counts():
    model = parsed(DOUBLING % (", float[k] sizes", ", sizes", ", float size", "Add(v, v)"))
    assert_agree(model, {"x": normal(5000) / 999, "most": np.int64(9), "go": True})


def test_scan_along_other_axes_and_backwards():
    model = parsed("""
        sums (float[3] start, float[3, 4] a, float[4, 3] b) => (float[3] last, float[3, 4] all) {
            last, all = Scan (start, a, b) <
                num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [1], scan_output_directions = [1],
                body = body (float[3] s, float[3] p, float[3] q) => (float[3] next, float[3] scaled) {
                    scaled = Mul(s, p)
                    next = Add(scaled, q)
                }
            >
        }""")
    assert_agree(model, {"start": normal(3), "a": normal(3, 4), "b": normal(4, 3)})
