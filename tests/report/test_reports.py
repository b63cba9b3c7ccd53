"""The text dump, the JSON file, profiles, FUSEGL_DUMP and the log."""

import json
import logging
import re
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest

import fusegl
from benchmarks.workloads import softmax
from tests.compiling import FRAGMENT, validate_glsl
from tests.helpers import assert_same, check, device_with, normal, run_python
from tests.precision import IN_SHADERS

X, W = normal(300, 200), normal(200, 100, seed=1)


def classify(images, weights):
    hidden = np.maximum(images @ weights, 0)
    scaled = hidden * np.float64(0.5)
    return softmax(scaled), images.sum(0)


def section(plan, title):
    return re.search(rf"(?ms)^{title}\n(.*?)(?=^\S|\Z)", str(plan))[1]


def test_the_summary_counts_bytes():
    def chain(a, b):
        return np.tanh(a + b) * 2

    a, b = fusegl.Spec(250_000, "float32"), fusegl.Spec(250_000, "float32")
    fused, unfused = (str(fusegl.jit(chain, fuse=fuse).lower(a, b)) for fuse in (True, False))
    assert fused.startswith("Plan of chain: 3 ops in 1 kernel\n")
    assert fusegl.get_device().renderer in fused
    assert "3.0 MB fused, 7.0 MB unfused" in fused
    assert re.search(r"peak memory +3.0 MB", fused)
    assert "7.0 MB fused, 7.0 MB unfused" in unfused
    assert re.search(r"peak memory +4.0 MB", unfused)
    assert "Fusion is off" in unfused


def test_the_order_of_the_sections_and_the_line_that_made_float64():
    plan = fusegl.jit(classify).lower(X, W)
    titles = ["Plan of", "What costs speed", "Kernels", "Why the kernels are apart", "GLSL of"]
    assert sorted(titles, key=str(fusegl.jit(classify, **IN_SHADERS).lower(X, W)).index) == titles
    assert re.search(
        r"float32 became float64.*\n.*test_reports.py:\d+: scaled = ", section(plan, "What costs speed")
    )
    assert "float64 here" not in str(fusegl.jit(classify, precision=32).lower(X, W))
    assert "hidden = np.maximum(images @ weights, 0)" in section(plan, "Kernels")


def many_steps(u):
    for _ in range(200):
        u = np.exp(u[1:] - u[:-1])
    return u


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: (x + 1, x[0] + 1), r"one shape, and these are \[300, 200\] and \[200\]"),
        (lambda x: (y := x @ W, y.T @ y), "is a result, and k1.* reads it back"),
        (lambda x: np.exp(x)[x.argmax(0)], "positions that depend on the data"),
        (lambda x: fusegl.fori_loop(0, 9, lambda i, x: x[::-1] + 1, x * 2), "a loop carries it(?s:.*)"),
        (lambda x: np.sort(x[0]), "in place"),
        (lambda x: [x * k for k in range(2, 40)], "can write at most"),
    ],
)
def test_every_boundary_has_a_reason(function, words):
    plan = fusegl.jit(function).lower(X)
    reasons = section(plan, "Why the kernels are apart")
    assert re.search(words, reasons)
    assert all(f"  {kernel.name}\n" in reasons for kernel in plan.kernels[:-1])


@pytest.mark.parametrize(
    ("function", "args", "words"),
    [
        (many_steps, (X[:, :4],), "can be rolled"),
        (lambda x, rate: x * int(rate), (X, 2.0), "needs the value of rate"),
        (lambda x: x + 1, (X[0],), "NumPy is likely faster"),
        (lambda x: x / 255, (X.astype(np.int32),), "int32 became float64"),
        (lambda x: x + 1, (X.astype(float),), "computes in float64"),
        (
            lambda x: fusegl.while_loop(lambda x: x.max() < 9, lambda x: x + 1, x),
            (X,),
            "waits for its condition",
        ),
    ],
)
def test_hints(function, args, words):
    assert words in section(fusegl.jit(function).lower(*args), "What costs speed")


def test_the_dump_is_the_same_in_every_process():
    code = """
        import fusegl, tests.api.test_loops as loops, tests.report.test_reports as reports
        print(fusegl.jit(reports.classify, **reports.IN_SHADERS).lower(reports.X, reports.W))
        for function, args, _ in loops.CASES.values():
            print(fusegl.jit(function, **reports.IN_SHADERS).lower(*args))
    """
    first, second = (run_python(code, PYTHONHASHSEED=seed, PYTHONPATH=".") for seed in "12")
    assert first == second
    assert "/tests/" not in first


def test_shaders_use_the_users_names_and_lines():
    source = "".join(kernel.source for kernel in fusegl.jit(classify, **IN_SHADERS).lower(X, W).kernels)
    for part in ("images_data", "weights_data", "float hidden_0 =", "result_out", "// Fused: multiply"):
        assert part in source
    assert re.search(r"// test_reports.py:\d+: scaled = hidden", source)
    assert "sin_" not in source


@pytest.mark.parametrize("limits", [None, FRAGMENT], ids=["compute", "fragment"])
def test_any_python_name_is_safe_in_a_shader(limits, tmp_path):
    def function(gl_x, a__b, é, window, main, x_out, pass1, _, *rest):
        float = gl_x + a__b + é + window  # */ </script> "quoted" \
        x = main + x_out + pass1 + _
        step = np.exp(float * x) + rest[0] - rest[1]
        return step, x

    args, device = [normal(9, seed=seed) for seed in range(10)], device_with(limits)
    check(function, *args, rtol=1e-5, atol=1e-5, device=device)
    validate_glsl(
        [kernel.source for kernel in fusegl.jit(function, device=device).lower(*args).kernels], tmp_path
    )


@pytest.mark.parametrize("limits", [None, FRAGMENT], ids=["compute", "fragment"])
def test_other_names_need_no_other_shader(limits):
    device = device_with(limits)
    first, second = (
        fusegl.jit(lambda a, b: a - b * 7, device=device),
        fusegl.jit(lambda b, c: b - c * 7, device=device),
    )
    first(X, X + 1)
    programs = set(device._driver.programs.by_key)
    assert_same(second(X, X + 1), X - (X + 1) * 7)
    assert set(device._driver.programs.by_key) <= programs


def test_text_and_json_files(tmp_path):
    plan = fusegl.jit(classify).lower(X, W)
    plan.save(tmp_path / "plan.txt")
    plan.save(str(tmp_path / "plan.JSON"))
    assert (tmp_path / "plan.txt").read_text() == str(plan)
    data = json.loads((tmp_path / "plan.JSON").read_text())
    ops, fused = (nx.node_link_graph(each, edges="edges") for each in (data, data["fused"]))
    assert data["version"] == 1
    assert set(ops.edges) == set(plan.graph.edges)
    assert set(fused.edges) == set(plan.fused.edges)
    assert [fused.nodes[kernel.name]["source"] for kernel in plan.kernels] == [
        each.source for each in plan.kernels
    ]
    assert all(op["kernels"] for op in data["nodes"] if op["op"] in ("maximum", "exp", "reduce_add"))
    with pytest.raises(ValueError, match=r"\.txt, \.json, \.dot, \.html"):
        plan.save(tmp_path / "plan.pdf")
    with pytest.raises(FileNotFoundError, match=r"missing/plan\.txt"):
        plan.save(tmp_path / "missing/plan.txt")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plan.JSON", "plan.txt"]


def test_profile(device):
    def function(x, rate):
        x += 1
        return fusegl.fori_loop(0, 7, lambda i, y: y[::-1] * rate, x[0]), x.sum(1)

    x = X[:20].copy()
    plan = fusegl.jit(function, device=device).lower(x, 0.5)
    before, profile = str(plan), plan.profile(x, 0.25)
    assert_same(x, X[:20])
    assert str(plan) == before
    assert [each.name for each in profile.kernels] == [kernel.name for kernel in plan.kernels]
    assert {each.runs for each in profile.kernels} == {1, 7}
    assert sum(each.share for each in profile.kernels) == pytest.approx(1)
    assert (
        min(profile.upload, profile.download, profile.compile, *(each.gb_per_s for each in profile.kernels))
        > 0
    )
    assert all(
        word in str(profile) for word in ("GB/s", "share", "transfer", "compile", plan.kernels[0].name)
    )
    assert plan._data()["profile"]["kernels"][0]["seconds"] == profile.kernels[0].seconds


def test_profile_takes_what_the_plan_was_made_for():
    class Model:
        @fusegl.jit
        def scale(self, x, by):
            return x * int(by)

    model = Model()
    plan = model.scale.lower(fusegl.Spec(X.shape, X.dtype), 2.0)
    assert plan.profile(X, 2.0).kernels[0].runs == plan.profile(fusegl.to_device(X), 2.0).kernels[0].runs == 1
    with pytest.raises(
        ValueError, match=r"'x' has a new shape: it was float32\[300,200\], and is float32\[200,100\]"
    ):
        plan.profile(W, 2.0)
    with pytest.raises(ValueError, match="another value"):
        plan.profile(X, 3.0)
    with pytest.raises(TypeError, match="Spec"):
        plan.profile(fusegl.Spec(X.shape, X.dtype), 2.0)


def test_every_plan_is_dumped(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("FUSEGL_DUMP", str(tmp_path / "new/folder"))
    function = fusegl.jit(lambda x: x + 1)
    function(X), function(X), function(W)
    fusegl.elementwise("a", "return a;", name="../up")(X)
    found = {path.name for path in (tmp_path / "new/folder").iterdir()}
    assert found == {
        stem + suffix for stem in ("lambda-1", "lambda-2", "up-1") for suffix in (".txt", ".json", ".html")
    }
    monkeypatch.setenv("FUSEGL_DUMP", str(tmp_path / "new/folder/up-1.txt"))
    assert_same(function(X[0]), X[0] + 1)
    assert "could not be saved" in caplog.text


def test_the_log_says_why_each_retrace_happened(caplog):
    settings = {"offset": 1}
    function = fusegl.jit(lambda x, n, rate: x["a"] * n + int(rate) + settings["offset"])
    with caplog.at_level(logging.INFO, "fusegl"):
        for x, n, rate in [
            (X, 1, 1.0),
            (W, 1, 1.0),
            (W.astype(int), 1, 1.0),
            (W.astype(int), 2, 1.0),
            (X, 1, 2.0),
        ]:
            function({"a": x}, n, rate)
        settings["offset"] = 2
        function({"a": X}, 1, 2.0)
    causes = [
        "new shape: it was float32[300,200]",
        "new dtype",
        "'n' has a new value: it was 1, and is 2",
        "value of rate",
        "settings['offset']",
    ]
    assert len(caplog.messages) == len(causes)
    assert all(cause in message for cause, message in zip(causes, caplog.messages, strict=True))


def test_a_composite_is_one_op_with_all_its_kernels():
    data = fusegl.jit(lambda x: np.sort(np.exp(x)) + 1).lower(np.ones(5000, np.float32))._data()
    kernels = [kernel["id"] for kernel in data["fused"]["nodes"]]
    credited = {node["op"]: node["kernels"] for node in data["nodes"]}
    assert len(kernels) > 3 and credited["add"] == kernels[-1:] and credited["exp"] == kernels[:1]
    assert set(kernels[1:-1]) <= set(credited["sort"])
    assert data["graph"]["unfused_bytes"] == 3 * 2 * 5000 * 4


def test_a_profile_opens_with_whether_to_keep_the_decorator():
    def two_lines(x):
        cheap = x + 1
        return np.arcsinh(np.sin(cheap) ** 3)

    x = np.ones(1 << 18, np.float32)
    profile = fusegl.jit(two_lines).lower(x).profile(x)
    verdict, lines, *_ = repr(profile).split("\n\n")
    assert "the plain function" in verdict
    assert "np.arcsinh" in lines.splitlines()[0]
    assert sum(each.seconds for each in profile.lines) == pytest.approx(profile.kernels[0].seconds)
    faster = replace(profile, call=1.0, plain=3.0, compile=7.0)
    assert faster.break_even == 4
    assert "repaid after 4 calls" in repr(faster)
    assert replace(faster, plain=0.5).break_even is None
