"""A function that only the host has."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fusegl.artifact import Layout, Routine
from fusegl.ir.builder import Builder
from fusegl.ir.composites import Composite
from fusegl.ir.composites.matrices import Matrix
from fusegl.ir.composites.matrix_tangents import TANGENTS, solve_cotangent, tangents_of
from fusegl.ir.composites.repeated import undetermined
from fusegl.ir.dtypes import complex_of, native, real_of
from fusegl.ir.graph import Node
from fusegl.ir.primitives import HostCall
from fusegl.ir.primitives.base import Typed
from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.ir.spec import Spec
from fusegl.library_call import LibraryCall, Operand
from fusegl.limits import Limits

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus

_COFACTORS = "fusegl.ir.linalg.cofactors.cofactors"
_CALL, _MATRIX, _PRODUCT = 10_000, 1000, 0.5  # roughly LAPACK's nanoseconds, for the calls in a derivative


@dataclass(frozen=True)
class LibraryFunction(Composite):
    """It is a host call on every device."""

    call: LibraryCall = field(compare=False)
    key: Hashable  # of the call, in which 1 and 1.0 differ
    result: Spec
    nanoseconds: float = field(compare=False)  # as estimated
    reason: str = field(compare=False)
    arrays: tuple[Spec, ...] = field(default=(), compare=False)  # that lie in the result
    is_foldable = is_loop_local = False

    @classmethod
    def returning(
        cls, arrays: Sequence[Spec], call: LibraryCall, key: Hashable, nanoseconds: float, reason: str
    ) -> LibraryFunction:
        shapes = [_as_reals(each) for each in arrays]
        is_lone = len(arrays) == 1 and not call.may_fail
        shape = shapes[0] if is_lone else sum(map(math.prod, shapes)) + call.may_fail
        return cls(
            call, key, Spec(shape, real_of(native(arrays[0].dtype))), nanoseconds, reason, tuple(arrays)
        )

    @property
    def name(self) -> str:
        return self.call.function.rpartition(".")[2]

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        return Spec(result.shape, result.dtype) == self.result

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        out = np.empty(shape, self.result.dtype)
        self.call.fill(out, args)
        return out

    def expand(self, b: Builder, args: Sequence[Node], limits: Limits) -> Node:
        layouts = (*map(_in_c_order, args), _in_c_order(self.result))
        op = HostCall(Routine("library", (self.call,)), layouts, self.nanoseconds, self.reason, self.key)
        return b.add(op, tuple(args), self.result.shape, self.result.dtype)

    def unpacked(self, b: Builder, packed: Node) -> list[Node]:
        """The arrays that the function returns."""
        if len(self.arrays) == 1 and not self.call.may_fail:
            parts = [packed]
        else:
            parts, start = [], 0
            for shape in map(_as_reals, self.arrays):
                parts.append(b.reshape(b.part(packed, [range(start, start + math.prod(shape))]), shape))
                start += math.prod(shape)
        pairs = zip(parts, self.arrays, strict=True)
        return [b.as_complex(part) if spec.dtype.kind == "c" else part for part, spec in pairs]

    def flag(self, b: Builder, packed: Node) -> Node:
        """Of a call that may fail. It is 1 if it has."""
        return b.part(packed, [range(packed.size - 1, packed.size)])

    def _packed(self, b: Builder, arrays: Sequence[Node], stack: Shape = ()) -> Node:
        """The reverse of `unpacked`, for each row of a stack."""
        packed, start = b.full((*stack, self.result.size), 0, self.result.dtype), 0
        for array in arrays:
            reals = b.as_pairs(array) if array.dtype.kind == "c" else array
            size = reals.size // math.prod(stack)
            box = [*map(range, stack), range(start, start + size)]
            packed, start = b.update(packed, box, b.reshape(reals, (*stack, size))), start + size
        return b.reshape(packed, (*stack, *self.result.shape))

    @property
    def _takes_matrices(self) -> bool:
        """Whether its positional arguments are stacks of them."""
        return self.call.function.startswith(("numpy.linalg.", _COFACTORS)) and self.name != "lstsq"

    def _operands(self, b: Builder, args: Sequence[Node | None]) -> list[Any]:
        """Its matrices, or their tangents. It has None for a constant."""
        found: list[Node | None] = []
        for each in self.call.args:
            node = args[each.position] if type(each) is Operand else None
            found.append(b.as_complex(node) if node and each.is_complex else node)
        return found

    def _matrix(self, b: Calculus, node: Node) -> Matrix:
        """The first, in the dtype that LAPACK works in."""
        dtype = self.result.dtype
        if any(each.dtype.kind == "c" for each in self.arrays):
            dtype = complex_of(dtype)
        a = self._operands(b, node.args)[0] or b.constant(self.call.args[0], dtype)
        return Matrix(b, by_lapack, b.cast(a, np.promote_types(a.dtype, dtype)))

    @property
    def gives_vectors(self) -> bool:
        """Eigenvectors or singular vectors."""
        return self._takes_matrices and self.name in ("eigh", "eig", "svd") and len(self.arrays) > 1

    def undetermined(self, b: Calculus, node: Node) -> Node:
        """The entries of such vectors that have no derivative, as their values are repeated."""
        a, results = self._matrix(b, node), self.unpacked(b, node)
        marks = []
        for mark, result in zip(undetermined(a, *map(a.result, results)), results, strict=True):
            own = b.reshape(b.cast(mark.node, real_of(result.dtype)), result.shape)
            marks.append(b.complex(own, own) if result.dtype.kind == "c" else own)
        return (b.value(self._packed(b, marks)) != 0).node

    def passes_derivative(self, position: int) -> bool:
        """A tolerance only decides on a rank."""
        positions = [each.position for each in self.call.args if type(each) is Operand]
        return position in positions or not self._takes_matrices

    def tangent(self, b: Calculus, node: Node, tangents: Sequence[Node | None]) -> Node:
        if not self._takes_matrices or self.name not in TANGENTS:
            raise b.no_derivative(node)
        given, results = self._operands(b, tangents), self.unpacked(b, node)
        return self._packed(
            b, tangents_of(self.name, self._matrix(b, node), given, results, dict(self.call.kwargs))
        )

    def cotangent(self, b: Calculus, node: Node, cotangent: Node, position: int) -> Node:
        right = self.call.args[-1]
        is_right = self.name == "solve" and type(right) is Operand and right.position == position
        if not is_right:
            return b.transposed_tangent(node, cotangent, position)
        a, (own,) = self._matrix(b, node), self.unpacked(b, cotangent)
        return solve_cotangent(a, own, node.args[position], right.is_complex)

    def batched(self, b: Calculus, batch: Batch) -> Node:
        has_tolerances = any(type(value) is Operand for _, value in self.call.kwargs)
        if not self._takes_matrices or has_tolerances:
            return batch.in_a_loop()
        args = list(batch.args)
        for each in self.call.args:
            if type(each) is Operand and batch.has(each.position) and self.name == "solve":
                own = batch.node.args[each.position].shape
                ones = (1,) * (len(self.arrays[0].shape) + each.is_complex - len(own))
                args[each.position] = b.reshape(args[each.position], (batch.size, *ones, *own))
        arrays = [Spec((batch.size, *each.shape), each.dtype) for each in self.arrays]
        op = self.returning(arrays, self.call, self.key, self.nanoseconds * batch.size, self.reason)
        whole = b.add(op, tuple(args), op.result.shape, op.result.dtype)
        rows = self._packed(b, op.unpacked(b, whole), (batch.size,))
        if not self.call.may_fail:
            return rows
        last = range(self.result.size - 1, self.result.size)
        return b.update(rows, [range(batch.size), last], op.flag(b, whole))


def by_lapack(b: Calculus, name: str, operands: list[Node], options: dict[str, Any]) -> list[Node]:
    """A call that a derivative needs. Its results are NaN if it fails."""
    a, (*stack, m, n) = operands[0], operands[0].shape
    own, real, k = a.dtype, real_of(a.dtype), min(m, n)
    if name == "solve":
        stack = list(broadcast_shape(*(each.shape[:-2] for each in operands)))
    results: dict[str, list[tuple[Shape, np.dtype]]] = {
        "solve": [(operands[-1].shape[-2:], own)],
        "inv": [((n, n), own)],
        "cofactors": [((n, n), own)],
        "det": [((), own)],
        "slogdet": [((), own), ((), real)],
        "eigh": [((n,), real), ((n, n), own)],
        "eig": [((n,), own), ((n, n), own)],
        "svd": [((m, k), own), ((k,), real), ((k, n), own)],
        "qr": [((m, k), own), ((k, n), own)],
    }
    arrays = [Spec((*stack, *shape), dtype) for shape, dtype in results[name]]
    function, named = _COFACTORS if name == "cofactors" else f"numpy.linalg.{name}", tuple(options.items())
    given = tuple(Operand(position, own.kind == "c") for position in range(len(operands)))
    nanoseconds = _CALL + math.prod(stack) * (_MATRIX + m * n * k * _PRODUCT)
    call = LibraryCall(function, given, named, True)
    op = LibraryFunction.returning(
        arrays, call, call, nanoseconds, "A derivative needs it, and it has no shader."
    )
    args = tuple(b.as_pairs(each) if own.kind == "c" else each for each in operands)
    packed = b.add(op, args, op.result.shape, op.result.dtype)
    if name == "solve":  # its matrix is known to be regular, and it has to stay linear
        return op.unpacked(b, packed)
    poison = np.where(b.value(op.flag(b, packed)) == 1, b.value(packed).like(math.nan), 1)
    return op.unpacked(b, (b.value(packed) * poison).node)


def _as_reals(array: Spec) -> Shape:
    return (*array.shape, 2) if array.dtype.kind == "c" else array.shape


def _in_c_order(array: Typed) -> Layout:
    strides, step = [], array.dtype.itemsize
    for extent in reversed(array.shape):
        strides.append(step)
        step *= extent
    return Layout(array.shape, tuple(reversed(strides)), 0, ())
