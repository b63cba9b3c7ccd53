"""The nanoseconds that `np.linalg` takes, and when a plan is to call it for matrices that have shaders."""

import math

from fusegl.fusion.numpy_times import runs
from fusegl.ir.composites.linalg import LinearAlgebra
from fusegl.ir.graph import Node
from fusegl.ir.linalg.problem import Problem
from fusegl.ir.unrolled import instructions, statements
from fusegl.limits import Limits

_CALL = 5000
# For one matrix; and then for each of its entries, and for each entry and row.
_RATES = {
    "solve": (80, 11, 0.02),
    "inv": (60, 28, 0.13),
    "det": (70, 8, 0.02),
    "slogdet": (70, 8, 0.02),
    "cholesky": (50, 6, 0.03),
    "eigvalsh": (50, 60, 0.02),
    "eigh": (50, 120, 0.05),
    "eig": (1000, 350, 3),
    "qr": (80, 70, 0.1),
    "svdvals": (500, 150, 0.1),
    "svd": (800, 220, 0.3),
}
_SOLVED = 6, 0.1  # for each entry of a right-hand side, and for each entry and row
_COMPLEX = 1.4  # times as long
_ROUND_TRIP = 25_000  # to stop for a host call
_INSTRUCTION, _READ, _WRITE = 0.03, 0.1, 0.3  # on a software renderer; the last two for each byte
_STATEMENT = 300  # what a call has to save for each, so that a thousand calls repay its compiling


def lapack_time(name: str, shape: tuple[int, ...], is_complex: bool, columns: int = 0) -> float:
    """For a stack of this shape, with so many right-hand sides for each matrix."""
    *stack, rows, width = shape
    start, entry, product = _RATES[name]
    each = start + rows * width * (entry + min(rows, width) * product)
    each += columns * rows * (_SOLVED[0] + rows * _SOLVED[1])
    return _CALL + math.prod(stack) * each * (_COMPLEX if is_complex else 1)


def time_of(node: Node) -> float:
    op = node.op_as(LinearAlgebra)
    name, size, is_complex = op.problem.name, op.problem.size, op.problem.is_complex
    return lapack_time(name, (*op.stack(node.args), size, size), is_complex, op.problem.columns)


def lapack_reason(node: Node, limits: Limits) -> str:
    """Why LAPACK is to compute a `LinearAlgebra` node; empty if it isn't. All results get the same answer."""
    op = node.op_as(LinearAlgebra)
    if op.problem.dtype.itemsize == 4 and (not limits.float64 or limits.emulates_float64):
        return "NumPy computes it in float64, which shaders here can't."
    if not limits.software:
        return ""
    if limits.fragment:
        return "A pixel writes only a few of a matrix's entries, so many would do the same work."
    in_shaders = math.prod(op.rows(node.args)) * _invocation_time(op.algorithm)
    saving = runs(node.loop) * (_ROUND_TRIP + time_of(node) - in_shaders)
    if saving < _ROUND_TRIP + statements(op.algorithm) * _STATEMENT:
        return "LAPACK takes too little time for these matrices to repay compiling a shader."
    return ""


def _invocation_time(problem: Problem) -> float:
    read = problem.size * (problem.size + problem.columns) * (1 + problem.is_complex)
    moving = (read * _READ + sum(problem.widths) * _WRITE) * problem.dtype.itemsize
    return instructions(problem) * _INSTRUCTION + moving
