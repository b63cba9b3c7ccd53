"""What `export` writes, and what it refuses. No test here has a device."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import fusegl
from fusegl import cli
from tests.helpers import normal

X = normal(20, 20)
ROOT = Path(__file__).parents[2]


def branches(x):
    return x if x.sum() > 0 else -x


def decomposes(x):
    return np.linalg.svd(x, compute_uv=False)


def widens(x):
    return x.astype(np.float64) ** 2


def blurs(x, sigma=1.0):
    return ndimage.gaussian_filter(x, sigma)


def prints(x):
    print(x)


@pytest.mark.parametrize(
    ("function", "rest", "cause"),
    [
        (branches, (), "value"),
        (prints, (), "print"),
        (decomposes, (), "runs on the host"),
        (widens, (), "needs float64, which WebGL2 lacks"),
        (blurs, (2.0,), "static_argnames"),
    ],
)
def test_a_refusal_names_the_line_and_writes_nothing(tmp_path, function, rest, cause):
    (path := tmp_path / "f.js").write_text("old")
    with pytest.raises(fusegl.TraceError, match=cause) as caught:
        fusegl.export(function, path, X, *rest)
    assert f"test_exporting.py:{function.__code__.co_firstlineno + 1}" in str(caught.value)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_jits_options_hold(tmp_path):
    fusegl.export(fusegl.jit(widens, precision=32), tmp_path / "a.js", X)
    fusegl.export(fusegl.jit(blurs, static_argnames="sigma"), tmp_path / "b.mjs", X, 2.0)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.d.ts", "a.js", "b.d.mts", "b.mjs"]


@pytest.mark.parametrize("name", ["f.bin", "f.d.ts"])
def test_a_file_beside_it_is_replaced_only_if_an_export_wrote_it(tmp_path, name):
    weights = normal(200, 200)
    for _ in range(2):
        fusegl.export(lambda x: x + weights, tmp_path / "f.js", weights[0])
    (tmp_path / name).write_text("mine")
    with pytest.raises(FileExistsError, match=name):
        fusegl.export(lambda x: x + weights, tmp_path / "f.js", weights[0])
    assert (tmp_path / name).read_text() == "mine"


def test_another_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.js, \.mjs, \.html"):
        fusegl.export(np.negative, tmp_path / "f.py", X)


def test_typescript_reads_the_declarations(tmp_path):
    def function(image, new, scale, mode):
        return {"a b": image[::-1], "pair": (new["k"] + 1, scale * 2)}

    fusegl.export(
        function, tmp_path / "f.js", np.zeros((4, 4, 3), np.uint8), {"k": np.arange(3)}, 0.5, "same"
    )
    (tmp_path / "use.ts").write_text("""
        import load from "./f.js";
        const f = await load({ gl: document.createElement("canvas").getContext("webgl2")! });
        const k = new BigInt64Array(3), y = await f(new Image(), { k }, 1);
        const parts: [Uint8Array, BigInt64Array, number] = [y["a b"].data, y.pair[0].data, y.pair[1]];
        await f((await f.resident(y["a b"], { k }, 1))["a b"], { k }, parts[2]);
        // @ts-expect-error
        await f(new Float32Array(48), { k }, 1);
    """)
    command = [
        ROOT / ".venv/node/node_modules/.bin/tsc",
        "--noEmit",
        "--strict",
        "--target",
        "es2022",
        "use.ts",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout


def log_of_exp(x):
    return np.log(np.exp(x))


def test_the_command_can_leave_out_the_watches_for_underflow(tmp_path):
    words = ["export", f"{__name__}:log_of_exp", "float32[3]", "-o", str(tmp_path / "f.js")]
    for flags, is_watched in ([], True), (["--flush-to-zero"], False):
        assert cli.main(words + flags) == 0
        assert ("met_zero" in (tmp_path / "f.js").read_text()) == is_watched


def test_the_command_exports_functions_and_models(tmp_path, capsys):
    model = ROOT / "tests/onnx/models/keras_dense.onnx"
    assert cli.main(["export", str(model), "-o", str(tmp_path / "model.js")]) == 0
    words = ["export", f"{__name__}:widens", "float32[3]", "-o", str(tmp_path / "f.html")]
    assert cli.main(words) == 1
    assert "float64" in capsys.readouterr().err
    assert cli.main([*words, "--precision", "32"]) == 0
    assert sorted(each.name for each in tmp_path.iterdir()) == ["f.html", "model.d.ts", "model.js"]
