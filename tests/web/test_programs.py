"""Programs that weren't written for a browser."""

import numpy as np
import pytest

import fusegl
from tests.cases import programs, rolling

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

LOOPS = rolling.ROLLED | rolling.SERIAL
CASES = {name: (case["fn"], case["args"]) for name, case in programs.CASES.items()}
CASES |= {name: (each, lambda each=each: rolling.arguments(each)) for name, each in LOOPS.items()}
NEEDS_PYTHON = CASES.pop("narrower_result")


@pytest.mark.parametrize("name", CASES)
def test_a_program(web, name):
    function, make = CASES[name]
    jitted, args = fusegl.jit(function, precision=32), make()
    gives_bytes = any(getattr(each, "dtype", None) == np.uint8 for each in args)
    # A rolled loop's Python floats are the shader's, and so have 32 bits here.
    web.check(jitted, *args, rtol=1e-3, atol=1 if gives_bytes else 1e-3, float_rtol=1e-6)


def test_a_loop_that_python_would_take_over_says_why(web):
    function, make = NEEDS_PYTHON
    name = web.export(fusegl.jit(function, precision=32), *make())
    script = "const f = await load(); return failure(() => f(...args)).finally(f.dispose);"
    assert "The type of a number depends on the data" in web.run(name, script, *make())
