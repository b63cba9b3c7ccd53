"""ONNX's mathematical operators beside onnxruntime, where ONNX's own node tests have gaps."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from fusegl.errors import TraceError
from fusegl.onnx import backend

# As an initializer, a larger one would be uploaded and not folded.
X = np.random.default_rng(0).standard_normal((2, 4, 2), np.float32)
TIES = np.int32([[3, -(2**31), 3, 7], [0, 7, 7, 0]])
SIGNED = [np.int64([7, -7, 7, -7, 6, -6, 0, -(2**62) - 1]), np.int64([2, 2, -2, -2, -3, 3, -5, 3])]
CHANNELS = [np.float32([1, 2, 3, 4]), np.float32([0, -1, 1, 2])]
NO_AXES = np.int64([])
BYTES = np.uint8([[0, 255, 7], [128, 3, 200]])

# The operator, the opset, the inputs and the attributes.
CASES: list[tuple[str, int, list[Any], dict[str, Any]]] = [
    ("Div", 13, SIGNED, {}),
    ("Div", 14, [np.int8([-128, 127, -5]), np.int8([3, -2, -128])], {}),
    ("Mod", 13, SIGNED, {}),
    ("Mod", 13, [each[:-1].astype(np.int32) for each in SIGNED], {"fmod": 1}),
    ("Pow", 13, [np.int32([-2, -2, 2, -1, -1, 1, 0]), np.int64([3, 2, -1, -3, -2, -7, 0])], {}),
    ("Pow", 13, [np.float32([-2, -2, 0.5, -1]), np.int64([3, -2, -1, 2**24 + 1])], {}),
    ("Pow", 13, [np.int32([2, 9, -3]), np.float32([-1, 0.6, 3])], {}),
    ("Pow", 11, [X, np.float32(2)], {}),
    ("Cast", 11, [np.float32([-1.9, -0.5, 2.9])], {"to": onnx.TensorProto.INT64}),
    ("Cast", 11, [np.float32([0, 0.5, np.nan])], {"to": onnx.TensorProto.BOOL}),
    ("Clip", 11, [X, np.float32(1), np.float32(-1)], {}),
    ("Dropout", 11, [X], {"ratio": 0.3}),
    ("Softmax", 11, [X], {}),
    ("Softmax", 13, [X[:0]], {}),
    ("LogSoftmax", 12, [X], {"axis": 0}),
    ("LogSoftmax", 13, [np.float32([[1, 1, 0], [0, -np.inf, 5]])], {}),
    ("Hardmax", 11, [X.round()], {"axis": -2}),
    ("ReduceSum", 11, [X], {"axes": [-1, 0], "keepdims": 0}),
    ("ReduceSum", 13, [TIES[1], NO_AXES], {}),
    ("ReduceSum", 13, [X, NO_AXES], {"noop_with_empty_axes": 1}),
    ("ReduceSumSquare", 18, [X, NO_AXES], {"noop_with_empty_axes": 1}),
    ("ReduceMean", 13, [np.int32([[-3, -4], [3, 4]])], {"axes": [1]}),
    ("ReduceMean", 13, [np.float32(3)], {"keepdims": 0}),
    ("ReduceMax", 12, [TIES], {"axes": [0]}),
    ("ReduceMin", 13, [X[:, :0]], {"axes": [1]}),
    ("ReduceProd", 11, [X[:0]], {"axes": [0], "keepdims": 0}),
    ("ReduceL2", 11, [np.int32([[3, -4], [1, 1]])], {"axes": [1]}),
    ("ReduceLogSumExp", 11, [X * 1000], {"axes": [1]}),
    ("ArgMin", 11, [TIES], {"axis": -1, "keepdims": 0}),
    ("ArgMax", 12, [TIES], {"axis": 1, "select_last_index": 1}),
    ("CumSum", 11, [TIES[1:], np.int32(0)], {"exclusive": 1, "reverse": 1}),
    ("TopK", 11, [TIES, np.int64([3])], {}),
    ("TopK", 11, [TIES, np.int64([1])], {"axis": 0, "largest": 0}),
    ("Gemm", 11, [X[0], X[1], np.float32(2)], {"transA": 1, "alpha": 0.5, "beta": 3.0}),
    ("MatMul", 11, [TIES[1], TIES[1]], {}),
    ("BatchNormalization", 11, [X, *CHANNELS, *CHANNELS[::-1]], {}),
    ("LayerNormalization", 17, [X, X[0], X[1]], {"axis": 1}),
    ("LRN", 11, [X[..., None]], {"size": 3, "alpha": 0.5}),
    ("NegativeLogLikelihoodLoss", 13, [X[0], np.int64([1, -9, 0, 1]), X[1, 0]], {"ignore_index": -9}),
    ("QuantizeLinear", 11, [np.float32([-9, 0.25, 0.75, 1e30]), np.float32(0.5), np.uint8(3)], {}),
    ("DequantizeLinear", 13, [BYTES, np.float32([0.5, 2]), np.uint8([9, 255])], {"axis": 0}),
    ("DynamicQuantizeLinear", 11, [np.zeros(3, np.float32)], {}),
    ("MatMulInteger", 11, [BYTES, BYTES.T, np.uint8(200), np.uint8([1, 255])], {}),
    (
        "QLinearConv",
        11,
        [
            BYTES[None],
            np.float32(0.1),
            np.uint8(9),
            BYTES[:, None],
            np.float32([0.02, 0.03]),
            np.uint8(99),
            np.float32(1),
            np.uint8(128),
            np.int32([500, -900]),
        ],
        {"group": 2, "pads": [1, 1]},
    ),
]


def _model(
    op: str, opset: int, inputs: list[Any], attributes: dict[str, Any], constants: int = 0
) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """A model of one node, whose last `constants` inputs are initializers, and what to feed it."""
    arrays = {f"in{index}": np.asarray(each) for index, each in enumerate(inputs)}
    feeds = dict(list(arrays.items())[: len(arrays) - constants])
    outputs = [f"out{index}" for index in range(onnx.defs.get_schema(op, opset).min_output)]
    graph = helper.make_graph(
        [helper.make_node(op, list(arrays), outputs, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(each.dtype), each.shape)
            for name, each in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(each, name) for name, each in arrays.items() if name not in feeds],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8), feeds


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def test_matches_onnxruntime(case: tuple[str, int, list[Any], dict[str, Any]]) -> None:
    model, feeds = _model(*case)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    # The node tests have every input traced, which matters again only for the signs.
    traced = len(feeds) if case[0] in ("Div", "Mod", "Pow") else 1
    for constants in sorted({len(feeds) - traced, len(feeds) - 1, len(feeds)}):
        for got, wanted in zip(backend.run_model(*_model(*case, constants)), expected, strict=True):
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.parametrize(
    ("case", "error", "message"),
    [
        (("Dropout", 13, [X, np.float32(1.5), np.True_], {}), ValueError, "Dropout: the ratio"),
        (("Cast", 13, [X], {"to": onnx.TensorProto.BFLOAT16}), TraceError, "Cast with the type BFLOAT16"),
        (("LpNormalization", 11, [X], {"p": 3}), TraceError, "LpNormalization with p=3"),
        (("TopK", 11, [X, np.int64([4])], {}), ValueError, "k is 4, but the axis has 2"),
        (
            ("SoftmaxCrossEntropyLoss", 13, [X[0], np.int64([0, 1, -1, 1])], {}),
            IndexError,
            "a label is outside",
        ),
    ],
    ids=["Dropout", "Cast", "LpNormalization", "TopK", "SoftmaxCrossEntropyLoss"],
)
def test_names_the_cause(case: Any, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        backend.run_model(*_model(*case))
