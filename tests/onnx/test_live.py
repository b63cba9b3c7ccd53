"""Models whose shapes depend on their data, with sequences, signals and random draws."""

import pickle

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

import fusegl
from benchmarks import models
from fusegl.cli import main
from fusegl.onnx import Model
from tests.cases.models import CASES
from tests.helpers import assert_same, normal
from tests.onnx.text import assert_matches_onnxruntime, model_of

X, MAP = normal(6, 5), normal(2, 4, 7, 9, seed=1)
CORNERS = np.random.default_rng(0).uniform(0, 9, (2, 60, 4)).astype(np.float32)
ROIS = np.float32([[1, 2, 7, 6], [-3, -2, 4, 12], [5, 5, 5, 5], [0, 0, 17, 13]])
CONSTANTS = {"zero": np.float32(0), "none": 0, "one": 1, "three": 3, "row": [1], "yes": True}
CONSTANTS |= {"owners": [1, 0, 0, 1], "overlap": np.float32([0.2]), "image": [5, 6], "block": [2, 3]}
POSITIVE = "keep = Greater(x, zero) found = NonZero(keep) at = Transpose(found) picked = GatherND(x, at)"
ALIGNED = "y = RoiAlign<output_height = 2, output_width = 3, spatial_scale = 0.5, {}>(x, rois, owners)"

# The nodes, and the inputs.
GRAPHS = {
    "work on both sides": (f"w = Tanh(x) {POSITIVE} s = ReduceSum(picked) y = Mul(w, s)", {"x": X}),
    "nothing is found": (f"{POSITIVE} y = Exp(picked)", {"x": -abs(X)}),
    "float16 past a break": (
        f"big = Mul(h, h) {POSITIVE} some = GatherND(big, at) y = Sqrt(some)",
        {"x": X, "h": np.float16(X * 500)},
    ),
    "a count from large data": (
        """keep = Greater(x, zero) ones = Cast<to = 7>(keep) n = ReduceSum<keepdims = 0>(ones)
        y = Range(none, n, three)""",
        {"x": normal(5000)},
    ),
    "a break in a branch": (
        f"""top = ReduceMax<keepdims = 0>(x) any = Greater(top, zero)
        y = If(any) <then_branch = a () => (picked) {{ {POSITIVE} }},
            else_branch = b () => (z) {{ z = Neg(x) }}>""",
        {"x": X},
    ),
    "a sequence that a loop fills": (
        """start = SequenceEmpty()
        all = Loop(three, yes, start) <
        body = b (int64 i, bool c, seq(float[]) s) => (bool d, seq(float[]) t) {
            d = Identity(c) line = Gather(x, i) keep = Greater(line, zero)
            some = Compress(line, keep) t = SequenceInsert(s, some, none)
        }>
        fewer = SequenceErase(all, one) y = ConcatFromSequence<axis = 0>(fewer)""",
        {"x": X},
    ),
    "a break in a scan": (
        """y = Scan(x) <num_scan_inputs = 1, body = b (float[5] line) => (float top) {
            keep = Greater(line, zero) some = Compress(line, keep) top = ReduceSum<keepdims = 0>(some)
        }>""",
        {"x": X},
    ),
    "a loop over no detections": (
        f"""{POSITIVE} n = Size(picked)
        y = Loop(n, yes) <body = b (int64 i, bool c) => (bool d, float[1] part) {{
            d = Identity(c) start = Reshape(i, row) end = Add(start, row) part = Slice(picked, start, end)
        }}>""",
        {"x": -abs(X)},
    ),
    "a sequence across a break": (
        f"parts = SplitToSequence<keepdims = 0>(x) {POSITIVE} more = SequenceInsert(parts, picked) "
        "y = ConcatFromSequence<axis = 0>(more)",
        {"x": X},
    ),
    "unique rows": (
        "r = Round(x) u, i, back, n = Unique<axis = 0, sorted = 0>(r) y = Gather(u, back)",
        {"x": normal(30, 2)},
    ),
    "suppression": (
        "y = NonMaxSuppression(x, scores, three, overlap)",
        {"x": CORNERS, "scores": normal(2, 3, 60).round()},
    ),
    "regions": (ALIGNED.format("sampling_ratio = 2"), {"x": MAP, "rois": ROIS}),
    "regions of any size": (ALIGNED.format("sampling_ratio = 0"), {"x": MAP, "rois": ROIS}),
    "their maxima": (ALIGNED.format('mode = "max", sampling_ratio = 1'), {"x": MAP, "rois": ROIS}),
    "a transform and back": ("z = DFT<axis = 2>(x) y = DFT<axis = 1, inverse = 1>(z)", {"x": MAP[..., :1]}),
    "columns": (
        "y = Col2Im<strides = [2, 1], pads = [1, 0, 0, 1], dilations = [1, 2]>(x, image, block)",
        {"x": normal(2, 12, 9)},
    ),
    "unpooling": (
        """p, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, i)""",
        {"x": normal(2, 3, 4, 6)},
    ),
    "determinants": ("y = Det(x)", {"x": normal(40, 3, 3) + 5 * np.eye(3, dtype=np.float32)}),
}


def built(nodes, feeds, outputs="y"):
    return model_of(nodes, 18, feeds, outputs, **CONSTANTS)


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith(("float16", "opset"))])
def test_what_exporters_write(name):
    assert_matches_onnxruntime(*CASES[name]())


@pytest.mark.parametrize("name", GRAPHS)
def test_matches_onnxruntime(name):
    nodes, feeds = GRAPHS[name]
    assert_matches_onnxruntime(built(nodes, feeds), feeds)


@pytest.mark.underflows  # some devices leave a singular matrix to LAPACK
def test_singular_matrices():
    feeds = {"x": np.round(normal(40, 3, 3) / 2)}
    assert_matches_onnxruntime(built("y = Det(x)", feeds), feeds)


def test_the_work_on_both_sides_of_a_break_runs_as_shaders(tmp_path, capsys):
    onnx.save(built(*GRAPHS["work on both sides"]), path := tmp_path / "sides.onnx")
    model, want = fusegl.onnx.load(path), np.tanh(X) * X[X > 0].sum()
    explanation = model.explain(x=X)
    assert ["NonZero" in each.reason for each in explanation.breaks] == [True]
    assert [any(not kernel.on_host for kernel in plan.kernels) for plan in explanation.plans] == [True] * 3
    assert model.explain(x=-X).plans[0] is explanation.plans[0]
    with pytest.raises(fusegl.TraceError, match=r"no whole plan\. NonZero"):
        model.lower(x=X)
    resident = model(x=fusegl.to_device(X))["y"]
    assert type(resident) is fusegl.Array
    outer = fusegl.jit(lambda x: model(x=x)["y"] + 0, fullgraph=False)
    for got in (np.asarray(resident), outer(X), pickle.loads(pickle.dumps(model))(x=X)["y"]):
        assert_same(got, want, 1e-5, 1e-5)
    assert main(["inspect", str(path)]) == main(["run", str(path), "float32[6,5]", "--check"]) == 0
    assert "NonZero" in capsys.readouterr().out


def test_a_gradient_passes_a_break():
    model = Model(built(f"{POSITIVE} y = ReduceSumSquare<keepdims = 0>(picked)", {"x": X}), "m", None)
    loss = fusegl.jit(lambda x: model(x=x)["y"], fullgraph=False)
    assert_same(fusegl.grad(loss)(X), 2 * X * (X > 0), 1e-5, 1e-5)


def test_sequences_and_optionals_come_and_go():
    text = """<ir_version: 8, opset_import: ["" : 18]>
    m (seq(float[n]) parts, optional(float[n]) extra) => (seq(float[n]) more, bool has) {
        first = Constant<value_int = 0>() again = SequenceAt(parts, first)
        more = SequenceInsert(parts, again) has = OptionalHasElement(extra)
    }"""
    model = Model(onnx.parser.parse_model(text), "m", None)
    assert_same(model(parts=[X[0], X[1, :2]]), {"more": [X[0], X[1, :2], X[0]], "has": np.array(False)})
    assert model(parts=[X[0]], extra=X[0])["has"]
    with pytest.raises(TypeError, match="must be a list of float32"):
        model(parts=X)
    with pytest.raises(IndexError, match="outside a sequence of 0"):
        model(parts=[])


# The node, and the mean and the deviation of its draws.
DRAWS = [
    ("RandomNormal<shape = [1, 9000], mean = 2.0, scale = 3.0, {}>()", 2, 3),
    ("RandomNormalLike<mean = 2.0, {}>(x)", 2, 1),
    ("RandomUniform<shape = [1, 9000], low = 1.0, high = 3.0, {}>()", 2, 3**-0.5),
    ("RandomUniformLike<{}>(x)", 0.5, 12**-0.5),
    ("Bernoulli<{}>(x)", 0.2, 0.4),
    ("Multinomial<sample_size = 9000, {}>(odds)", 0.75, 3**0.5 / 4),
]


@pytest.mark.parametrize(("node", "mean", "deviation"), DRAWS)
def test_each_call_draws_anew_and_a_seed_repeats_the_calls(node, mean, deviation):
    feeds = {"x": np.full((1, 9000), 0.2, np.float32), "odds": np.log(np.float32([[1, 3]]))}

    def two_calls(attribute):
        model = Model(built(f"y = {node.format(attribute)}", feeds), "m", None)
        return [model(**feeds)["y"] for _ in range(2)]

    first, second = two_calls("seed = 5.0")
    assert not np.array_equal(first, second)
    assert_same(two_calls("seed = 5.0"), [first, second])
    np.testing.assert_allclose([first.mean(), first.std()], [mean, deviation], rtol=0.05)


def test_vmap_refuses_a_draw_that_all_rows_would_share():
    model = Model(built("y = RandomNormalLike(x)", {"x": X[0]}), "m", None)
    with pytest.raises(fusegl.TraceError, match=r"random|vmap"):
        fusegl.vmap(fusegl.jit(lambda x: model(x=x)["y"], fullgraph=False))(X)


def test_each_iteration_draws_anew():
    nodes = """y = Loop(three, yes) <body = b (int64 i, bool c) => (bool d, float[] r) {
        d = Identity(c) r = RandomUniform<shape = [50]>()
    }>"""
    model = Model(built(nodes, {}), "m", None)
    assert len(np.unique([*model()["y"], *model()["y"]], axis=0)) == 6


@pytest.fixture
def defaults(monkeypatch):
    monkeypatch.delenv("FUSEGL_STRICT")


def assert_real_model_matches(path, feeds, tolerance):
    assert onnx.load(path).producer_name == "pytorch"
    model, wanted = fusegl.onnx.load(path), onnxruntime.InferenceSession(path).run(None, feeds)
    for got, want in zip(model(**feeds).values(), wanted, strict=True):
        assert_same(got, want, 0, tolerance * np.abs(want).max())
    explanation = model.explain(**feeds)
    assert explanation.breaks
    assert sum(not kernel.on_host for plan in explanation.plans for kernel in plan.kernels) > 50
    return wanted


@pytest.mark.slow
@pytest.mark.underflows
@pytest.mark.usefixtures("defaults")
def test_a_real_detector():
    _, labels, _ = assert_real_model_matches(*models.detr(), 1e-4)
    assert 17 in labels  # COCO's cat


@pytest.mark.slow
@pytest.mark.underflows
@pytest.mark.usefixtures("defaults")
def test_a_real_speech_model():
    (sound,) = assert_real_model_matches(*models.piper(), 1e-3)
    assert sound.size > 10_000
