"""The recipes in CONTRIBUTING.md, followed in a copy of the package."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.helpers import run_python

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "CONTRIBUTING.md").read_text()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs code where each example has been added to the file that its first line names."""
    folder = tmp_path_factory.mktemp("contributing")
    shutil.copytree(ROOT / "fusegl", folder / "fusegl")
    examples = re.findall(r"```python\n# (\S+)\n(.*?)```", PAGE, re.DOTALL)
    assert len(examples) == PAGE.count("```python")
    export = "fusegl/nn/__init__.py", "from fusegl.nn._activations import log_sigmoid\n"
    for name, code in (*examples, export):
        with (folder / name).open("a") as file:
            file.write(code)

    # What installing the backend's package would leave.
    project = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["project"]
    ((group, entries),) = project["entry-points"].items()
    (metadata := folder / "example-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: example\nVersion: 1\n")
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    (metadata / "entry_points.txt").write_text("\n".join(lines))

    path = os.pathsep.join(filter(None, [str(folder), str(ROOT), os.environ.get("PYTHONPATH")]))
    return lambda code, **environment: run_python(code, PYTHONSAFEPATH="1", PYTHONPATH=path, **environment)


def test_an_elementwise_op(run):
    run(
        """
        import numpy as np, fusegl
        from benchmarks import accuracy
        from fusegl import nn
        from tests.helpers import assert_same, check, normal

        x = 30 * normal(100)
        got = check(lambda x: nn.log_sigmoid(2 * x), x, rtol=1e-6, atol=1e-37, kernels=1)
        assert_same(got, -np.logaddexp(0, -2 * x), 1e-6, 1e-37)
        (op,) = (op for op in accuracy.ROUNDED if op.name == "log_sigmoid")
        error, args = accuracy.worst_error(op, x.dtype, 2000)
        assert error <= op.ulp, args
        assert_same(fusegl.grad(lambda x: nn.log_sigmoid(x).sum())(x / 9), nn.sigmoid(-x / 9), 1e-5)
        """
    )


def test_a_numpy_function(run):
    run(
        """
        import numpy as np, pytest, fusegl
        from tests.helpers import check, normal
        from tools import supported

        check(np.vander, np.arange(-2, 4), kernels=1)
        check(np.vander, normal(5), 3, True, rtol=1e-6)
        for args in [normal(2, 2)], [normal(3), -1]:
            with pytest.raises(ValueError):
                fusegl.jit(np.vander)(*args)
        assert "`vander`" in supported.table()
        """
    )


def test_a_primitive(run):
    run(
        """
        import numpy as np, fusegl
        from fusegl.ir.interpreter import Interpreter
        from fusegl.ir.verify import verify
        from tests.compiling import traced
        from tests.helpers import assert_same, check, normal

        bits = normal(11, 16) > 0
        check(np.packbits, bits, kernels=1)
        check(lambda x: np.packbits(x > 0, 0, "little") + 1, normal(11, 16), kernels=1)
        check(np.packbits, bits[:0], 1)
        assert "packbits" in dict(fusegl.jit(np.packbits).lower(bits).graph.nodes("op")).values()
        verify(graph := traced(np.packbits, bits))
        assert_same(Interpreter(graph, None).run([bits], [])[0], np.packbits(bits))
        """
    )


@pytest.mark.system_driver
def test_a_backend(run):
    run(
        """
        import numpy as np, fusegl
        from tests.helpers import check, normal

        check(lambda x: np.exp(x).sum(1), normal(4, 5), rtol=1e-5, device="plain")
        assert "plain:0" in fusegl.devices()
        """,
        EGL_PLATFORM="surfaceless",
    )
