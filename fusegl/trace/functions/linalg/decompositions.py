"""The functions that are host calls at any size."""

from typing import Any

import numpy as np

from fusegl.errors import TraceError
from fusegl.fusion.lapack import lapack_time
from fusegl.ir.shape import Shape
from fusegl.ir.spec import Spec
from fusegl.trace import floats, recording
from fusegl.trace.functions.linalg.matrices import (
    NO_EIGENVALUES,
    NO_SVD,
    implements_linalg,
    lapack,
    square_sample,
)
from fusegl.trace.functions.parts.samples import UNSET, given, tiny
from fusegl.trace.operands import as_node, hollow, traced
from fusegl.trace.recording import refuse, require_none, shaped_by_data, unsupported
from fusegl.trace.transforms.calls import differentiated_as


def _time(name: str, a: Any) -> float:
    return lapack_time(name, a.shape, a.dtype.kind == "c")


def _on_host(
    sample: Any,
    name: str,
    a: Any,
    options: dict[str, Any],
    shapes: list[Shape],
    timed_as: str,
    failure: str = "",
) -> Any:
    """The results are like the sample's, but have these shapes for each matrix.

    The call takes about as long as the function `timed_as`.
    """
    samples = sample if isinstance(sample, tuple) else [sample]
    results = [Spec((*a.shape[:-2], *shape), each.dtype) for shape, each in zip(shapes, samples, strict=True)]
    arrays = lapack(name, [a], options, results, _time(timed_as, a), failure)
    return type(sample)(*arrays) if isinstance(sample, tuple) else arrays[0]


def _no_convergence(hermitian: bool) -> str:
    return NO_EIGENVALUES if hermitian else NO_SVD


def _sample(a: Any, must_be_square: bool) -> np.ndarray:
    return square_sample(a) if must_be_square else tiny(a)


@implements_linalg(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    flags = {"full_matrices": full_matrices, "compute_uv": compute_uv, "hermitian": hermitian}
    options: dict[str, Any] = {name: bool(value) for name, value in flags.items()}
    a = traced(a)
    sample: Any = np.linalg.svd(_sample(a, hermitian), **options)
    *_, m, n = a.shape
    k = min(m, n)
    if not compute_uv:
        return _on_host(sample, "svd", a, options, [(k,)], "svdvals", _no_convergence(hermitian))
    shapes: list[Shape] = [(m, m), (k,), (n, n)] if full_matrices else [(m, k), (k,), (k, n)]
    return _on_host(sample, "svd", a, options, shapes, "svd", _no_convergence(hermitian))


@implements_linalg(np.linalg.svdvals)
def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


@implements_linalg(np.linalg.qr)
def qr(a: Any, mode: Any = "reduced") -> Any:
    if mode in ("raw", "f", "full", "e", "economic"):
        raise unsupported(f"np.linalg.qr in mode {mode!r}")
    a = traced(a)
    sample = np.linalg.qr(tiny(a), mode)
    *_, m, n = a.shape
    k = m if mode == "complete" else min(m, n)
    return _on_host(sample, "qr", a, {"mode": mode}, [(k, n)] if mode == "r" else [(m, k), (k, n)], "qr")


@implements_linalg(np.linalg.eigh)
def eigh(a: Any, UPLO: Any = "L") -> Any:
    a = traced(a)
    sample = np.linalg.eigh(square_sample(a), UPLO)
    return _on_host(sample, "eigh", a, {"UPLO": UPLO}, [a.shape[-1:], a.shape[-2:]], "eigh", NO_EIGENVALUES)


def _general_eigenproblem(name: str, a: Any, shapes: list[Shape]) -> Any:
    sample = getattr(np.linalg, name)(square_sample(a))
    if a.dtype.kind != "c":
        raise refuse(
            f"np.linalg.{name} of a real matrix can't be traced, as its dtype depends on the data. "
            "Make the matrix complex, or use eigh or eigvalsh if it is symmetric."
        )
    require_none(as_node(~np.isfinite(a)), np.linalg.LinAlgError, "Array must not contain infs or NaNs")
    return _on_host(sample, name, a, {}, shapes, "eig", NO_EIGENVALUES)


@implements_linalg(np.linalg.eig)
def eig(a: Any) -> Any:
    a = traced(a)
    return _general_eigenproblem("eig", a, [a.shape[-1:], a.shape[-2:]])


@implements_linalg(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    a = traced(a)
    return _general_eigenproblem("eigvals", a, [a.shape[-1:]])


def _tolerances(a: Any, **named: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those that were passed, and samples of them."""
    passed = given(**named)
    shapes = [np.shape(each) for each in passed.values() if each is not None]
    if np.broadcast_shapes(a.shape[:-2], *shapes) != a.shape[:-2]:
        raise unsupported("A tolerance of a larger shape than the stack of matrices")
    return passed, {name: tiny(each) for name, each in passed.items()}


@implements_linalg(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = UNSET) -> Any:
    a = traced(a)
    options, samples = _tolerances(a, rcond=rcond, rtol=rtol)
    options["hermitian"] = samples["hermitian"] = bool(hermitian)
    sample = np.linalg.pinv(_sample(a, hermitian), **samples)
    *_, m, n = a.shape
    return _on_host(sample, "pinv", a, options, [(n, m)], "svd", _no_convergence(hermitian))


@implements_linalg(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    a = traced(A)
    options, samples = _tolerances(a, tol=tol, rtol=rtol)
    if a.ndim < 2:
        raise unsupported("np.linalg.matrix_rank of a vector")
    options["hermitian"] = samples["hermitian"] = bool(hermitian)
    sample = np.linalg.matrix_rank(_sample(a, hermitian), **samples)
    return _on_host(sample, "matrix_rank", a, options, [()], "svdvals", _no_convergence(hermitian))


@implements_linalg(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    x = traced(x)
    sample = np.linalg.cond(_sample(x, p not in (None, 2, -2)), p)
    result = _on_host(sample, "cond", x, {"p": p}, [()], "svdvals", NO_SVD)
    return differentiated_as(result, lambda: _condition(x, p))


def _condition(x: Any, p: Any) -> Any:
    if p in (None, 2, -2):
        values = svdvals(x)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    return np.linalg.norm(x, p, (-2, -1)) * np.linalg.norm(np.linalg.inv(x), p, (-2, -1))


@implements_linalg(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = traced(a), traced(b)
    x, residuals, rank, values = np.linalg.lstsq(tiny(a), tiny(b), tiny(rcond))
    m, n = a.shape
    if len(b) != m:
        np.linalg.lstsq(hollow(a), hollow(b))  # it raises
    if m > n and recording.active().is_differentiated and b.size:
        return _overdetermined(a.astype(x.dtype), b.astype(x.dtype), rcond, rank.dtype)
    if m > n:  # it has residuals only at full rank
        raise shaped_by_data("np.linalg.lstsq with more equations than unknowns")
    results = [
        Spec((n, *b.shape[1:]), x.dtype),
        Spec(0, x.dtype),
        Spec((), values.dtype),
        Spec(m, values.dtype),
    ]
    failure = f"{NO_SVD} in Linear Least Squares"
    x, _, count, values = lapack("lstsq", [a, b], {"rcond": rcond}, results, _time("svd", a), failure)
    x = differentiated_as(x, lambda: _least_squares(a.astype(results[0].dtype), b, rcond))
    values = differentiated_as(values, lambda: np.linalg.svdvals(a.astype(results[0].dtype)))
    return x, traced(residuals), count.astype(rank.dtype), values


def _cutoff(a: Any, rcond: Any) -> Any:
    """As a share of the largest singular value. LAPACK works in float64, and ignores one outside 0 to 1."""
    epsilon = np.finfo(np.float64).eps
    if rcond is None:
        return epsilon * max(a.shape)
    rcond = floats.pin(rcond)
    return rcond if 0 < rcond < 1 else epsilon / 2


def _least_squares(a: Any, b: Any, rcond: Any) -> Any:
    return np.linalg.pinv(a, _cutoff(a, rcond)) @ b


def _overdetermined(a: Any, b: Any, rcond: Any, integers: np.dtype) -> Any:
    """For a derivative, which can't pass through a call that is left to NumPy."""
    values = np.linalg.svdvals(a)
    message = "A derivative of np.linalg.lstsq with more equations than unknowns needs full rank. Use pinv."
    require_none(as_node(traced(values[-1] <= values[0] * _cutoff(a, rcond))), TraceError, message)
    x = _least_squares(a, b, rcond)
    errors = (b - a @ x).reshape(len(b), -1)
    return x, (errors * errors.conj()).real.sum(0), integers.type(a.shape[1]), values
