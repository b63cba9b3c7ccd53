"""The functions that have shaders for small matrices. For larger ones they are host calls."""

import math
from typing import Any

import numpy as np

from fusegl.errors import Doubt
from fusegl.fusion.lapack import lapack_time
from fusegl.ir.composites.linalg import LARGEST, LinearAlgebra, Status
from fusegl.ir.dtypes import real_of
from fusegl.ir.linalg.problem import DOUBTFUL, FAILED, Problem
from fusegl.ir.spec import Spec
from fusegl.trace.call_times import host_takes
from fusegl.trace.functions.linalg.matrices import NO_EIGENVALUES, implements_linalg, lapack, square_sample
from fusegl.trace.functions.parts.samples import tiny
from fusegl.trace.operands import as_node, hollow, traced
from fusegl.trace.recording import builder, compare, constant, require_none, unsupported
from fusegl.trace.tracer import Tracer

_FAILURES = {
    "solve": "Singular matrix",
    "inv": "Singular matrix",
    "cholesky": "Matrix is not positive definite",
    "eigvalsh": NO_EIGENVALUES,
}


def _solved(name: str, *operands: Any, upper: bool = False) -> list[Any]:
    """The results of one of these functions. Its operands are stacks of matrices that it takes."""
    dtype = np.linalg.solve(tiny(operands[0]), tiny(operands[-1])).dtype
    size, columns = operands[0].shape[-1], operands[1].shape[-1] if name == "solve" else 0
    problem = Problem(name, size, real_of(dtype), dtype.kind == "c", columns, upper)
    stack = np.broadcast_shapes(*(each.shape[:-2] for each in operands))
    nanoseconds = lapack_time(name, (*stack, size, size), problem.is_complex, columns)
    results = [
        Spec((*stack, *shape), dtype if is_pairs else problem.dtype) for shape, is_pairs in problem.results
    ]
    if size > LARGEST:
        reason = f"Shaders take matrices of up to {LARGEST} by {LARGEST}."
        return lapack(name, operands, problem.options, results, nanoseconds, _FAILURES.get(name, ""), reason)
    with host_takes(nanoseconds):
        return _small(problem, [traced(each, dtype) for each in operands], results)


def _small(problem: Problem, operands: list[Any], results: list[Spec]) -> list[Any]:
    b = builder()
    args = tuple(b.as_pairs(as_node(each)) if problem.is_complex else as_node(each) for each in operands)
    ops = [LinearAlgebra(problem, position) for position in range(len(results))]
    nodes = [b.add(op, args, op.shape(args), problem.dtype) for op in ops]
    op, args = Status(problem, len(results)), (*args, nodes[0])
    status = b.add(op, args, op.shape(args), problem.dtype)
    require_none(
        compare("equal", status, constant(DOUBTFUL, status.dtype)), Doubt, "a matrix for LAPACK to judge"
    )
    if message := _FAILURES.get(problem.name):
        require_none(compare("equal", status, constant(FAILED, status.dtype)), np.linalg.LinAlgError, message)
    return [
        Tracer(b.as_complex(node) if spec.dtype.kind == "c" else node, scalar=True)
        for node, spec in zip(nodes, results, strict=True)
    ]


@implements_linalg(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = traced(a), traced(b)
    np.linalg.solve(square_sample(a), tiny(b))
    right = b[:, None] if b.ndim == 1 else b
    stacks = zip(reversed(a.shape[:-2]), reversed(right.shape[:-2]), strict=False)
    fits = right.shape[-2] == a.shape[-1] and all(m == n or 1 in (m, n) for m, n in stacks)
    if not fits or 0 in (*a.shape, *right.shape[:-2]):
        return traced(np.linalg.solve(hollow(a), hollow(b)))  # it raises, or has nothing to solve
    if not b.size:  # whether LAPACK then finds a matrix singular depends on its maker
        raise unsupported("np.linalg.solve with no right-hand side")
    (x,) = _solved("solve", a, right)
    return x[..., 0].copy() if b.ndim == 1 else x


@implements_linalg(np.linalg.inv)
def inv(a: Any) -> Any:
    a = traced(a)
    np.linalg.inv(square_sample(a))
    return _solved("inv", a)[0]


@implements_linalg(np.linalg.det)
def det(a: Any) -> Any:
    a = traced(a)
    np.linalg.det(square_sample(a))
    return _solved("det", a)[0]


@implements_linalg(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    a = traced(a)
    sample = np.linalg.slogdet(square_sample(a))
    return type(sample)(*_solved("slogdet", a))


@implements_linalg(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    a = traced(a)
    np.linalg.cholesky(square_sample(a))
    return _solved("cholesky", a, upper=bool(upper))[0]


@implements_linalg(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    a = traced(a)
    np.linalg.eigvalsh(square_sample(a), UPLO)
    return _solved("eigvalsh", a, upper=UPLO.upper() == "U")[0]


@implements_linalg(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Any:
    a = traced(a)
    if ind <= 0:
        np.linalg.tensorinv(tiny(a), ind)
    matrix = a.reshape(math.prod(a.shape[ind:]), -1)
    return np.linalg.inv(matrix).reshape(*a.shape[ind:], *a.shape[:ind])


@implements_linalg(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    a, b = traced(a), traced(b)
    np.linalg.tensorsolve(tiny(a), tiny(b), axes)
    order = list(range(a.ndim))
    for axis in () if axes is None else axes:
        order.append(order.pop(order.index(axis)))
    moved = a.transpose(order)
    shape = moved.shape[b.ndim - a.ndim :]
    if a.size != math.prod(shape) ** 2:
        np.linalg.tensorsolve(hollow(a), hollow(b), axes)  # it raises
    return np.linalg.solve(moved.reshape(math.prod(shape), math.prod(shape)), b.ravel()).reshape(shape)
