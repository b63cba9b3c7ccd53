"""The SSA's builder, and its printer."""

import numpy as np
import pytest

from fusegl import fori_loop
from fusegl.codegen.printing.printer import Printer, plain
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import Literal, Variable, call, infix, prefix, select
from fusegl.codegen.ssa.statements import Evaluate
from fusegl.codegen.ssa.text import statement_lines
from fusegl.report.stages import printing
from tests.compiling import LLVMPIPE, TARGETS, floats, lower

A, B, C = map(Variable, "abc")


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (infix(infix(A, "+", B), "*", C), "(a + b) * c"),
        (infix(infix(A, "*", B), "+", C), "a * b + c"),
        (infix(A, "-", infix(B, "-", C)), "a - (b - c)"),
        (infix(A, "+", infix(B, "+", C)), "a + (b + c)"),
        (infix(infix(A, "&", B), "==", C), "(a & b) == c"),
        (prefix("-", prefix("-", A)), "-(-a)"),
        (infix(A, "-", -1), "a - (-1)"),
        (infix(select(A, B, C), "+", 1), "(a ? b : c) + 1"),
        (Literal("int", -(1 << 31)), "int(0x80000000u)"),
    ],
)
def test_brackets_keep_the_tree(expression, text):
    assert plain(Printer(LLVMPIPE, {}).expression(expression)) == text


def test_each_dialect_has_its_own_text():
    assert plain(Printer(TARGETS["es"], {}).expression(select(A, B, C))) == "choose(a, b, c)"


def test_values_are_shared_hoisted_and_made_only_if_needed():
    body = Body(LLVMPIPE, {})
    loop, counter = body.open(body.root, 9)
    body.assign("float", "unused", call("exp", A))
    first, second = (body.assign("float", "sine", call("sin", A)) for _ in range(2))
    body.do(Evaluate(call("use", first, second, Variable(counter))))
    body.close(loop)
    assert list(statement_lines(body.root.statements)) == [
        "sine_0: float = sin(a)",
        "step_0: int = 0",
        "while step_0 < 9:",
        "  use(sine_0, sine_0, step_0)",
        "  step_0 += 1",
    ]


def test_names_and_lines_make_no_new_shader():
    first = lower(lambda x: np.exp(x) + x, floats(9)).kernels[0]
    second = lower(lambda weights: np.exp(weights) + weights, floats(9)).kernels[0]
    other = lower(lambda x: np.exp(x) - x, floats(9)).kernels[0]
    assert first.source != second.source
    assert first._program.shader.key == second._program.shader.key != other._program.shader.key


@pytest.mark.parametrize("target", TARGETS)
def test_every_stage_prints(target, capsys):
    def function(x, i):
        y = fori_loop(0, 5, lambda _, y: np.tanh(y @ x), x)
        return np.sort(y[i]) * np.linspace(0, 1, 70, dtype=np.float32)

    with printing():
        lower(function, floats(70, 70), np.int32([1, 2]), limits=TARGETS[target])
    output = capsys.readouterr().out
    stages = {line[3:] for line in output.splitlines() if line.startswith("== ")} - {"rasterize"}
    assert stages == {"trace", "simplify", "expand", "fuse", "schedule", "lower", "print", "assemble"}
    assert output.count("repeat, carrying") == 2
    assert " object at " not in output
