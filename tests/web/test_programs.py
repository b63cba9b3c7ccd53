"""Programs that weren't written for a browser. Each gives NumPy's answer there, or is refused."""

import numpy as np
import pytest

import fusegl
from tests.cases import programs, rolling

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

LOOPS = rolling.ROLLED | rolling.SERIAL
CASES = {name: (case["fn"], case["args"]) for name, case in programs.CASES.items()}
CASES |= {name: (each, lambda each=each: rolling.arguments(each)) for name, each in LOOPS.items()}
REFUSED = set()


@pytest.mark.parametrize("name", CASES)
def test_a_program(web, name):
    function, make = CASES[name]
    jitted, args = fusegl.jit(function, precision=32), make()
    if name in REFUSED:
        with pytest.raises(fusegl.TraceError):
            web.export(jitted, *args)
        return
    gives_bytes = any(getattr(each, "dtype", None) == np.uint8 for each in args)
    web.check(jitted, *args, rtol=1e-3, atol=1 if gives_bytes else 1e-3)
