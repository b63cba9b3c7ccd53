"""What every primitive has."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from fusegl.ir.index import Index
from fusegl.ir.shape import Shape

if TYPE_CHECKING:
    from fusegl.ir.batch import Batch
    from fusegl.ir.calculus import Calculus
    from fusegl.ir.graph import Node


class Typed(Protocol):
    """A node, as far as a type rule looks."""

    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> np.dtype: ...


class Primitive:
    """Its subclasses are frozen dataclasses. Equal ones give equal values from equal arguments."""

    kind: ClassVar[str]  # as dumps show it

    # The traits that passes ask for.
    is_given: ClassVar[bool] = False  # its values are in a buffer before any kernel runs
    is_generated: ClassVar[bool] = False  # a shader gets them from its coordinates and uniforms
    is_free: ClassVar[bool] = False  # it is only index arithmetic, so it is done wherever it is needed
    is_foldable: ClassVar[bool] = True  # with constant arguments, it may be replaced by its values
    is_pointwise: ClassVar[bool] = False  # an element needs only the same element of each argument
    is_loop_local: ClassVar[bool] = True  # a shader can repeat it for one element, with no buffer
    has_values: ClassVar[bool] = True
    keeps_bits: ClassVar[bool] = False  # each element is one of its arguments'
    is_linear: ClassVar[bool] = False  # in its inexact arguments, taken together
    is_marker: ClassVar[bool] = False  # it is its first argument, and only a transformation looks at it
    takes_stacks: ClassVar[bool] = False  # any leading axes that all of its arguments have pass through it
    takes_complex: ClassVar[bool] = False  # `passes/complex/` can lower it to reals
    varies: ClassVar[bool] = False  # from call to call or from iteration to iteration, whatever its arguments

    @property
    def name(self) -> str:
        return self.kind

    @property
    def label(self) -> str:
        """As its user knows it."""
        return self.name

    @property
    def cost(self) -> int:
        """Roughly, the float32 instructions for one element."""
        return 0

    @property
    def table_count(self) -> int:
        """How many of its first arguments it reads anywhere, at positions that depend on the data."""
        return 0

    @property
    def indices(self) -> tuple[Index, ...]:
        """The index expressions among its fields."""
        return ()

    @property
    def detail(self) -> str:
        """Its fields, for a dump."""
        return ""

    def accepts(self, args: Sequence[Typed], result: Typed) -> bool:
        """Its rule for shapes and dtypes."""
        raise NotImplementedError

    def evaluate(self, args: Sequence[np.ndarray], shape: Shape) -> Any:
        """In NumPy, for a result that has elements. They may have to be converted and broadcast yet."""
        raise NotImplementedError

    def passes_derivative(self, position: int) -> bool:
        """False if its value is constant in that argument, but for jumps."""
        return True

    def tangent(self, b: "Calculus", node: "Node", tangents: "Sequence[Node | None]") -> "Node":
        """How the node changes as its arguments do. None is no change; at least one does."""
        if not self.is_linear:
            raise b.no_derivative(node)
        return b.add(self, b.with_tangents(node.args, tangents), node.shape, node.dtype)

    def cotangent(self, b: "Calculus", node: "Node", cotangent: "Node", position: int) -> "Node":
        """The transpose of `tangent`, for one argument. Only what that is built from has to define it."""
        return b.transposed_tangent(node, cotangent, position)

    def batched(self, b: "Calculus", batch: "Batch") -> "Node":
        """The same for each row of a new first axis, which some of the arguments have."""
        if self.takes_stacks:
            return batch.add(self, batch.stacked())
        return batch.add(self, batch.aligned()) if self.is_pointwise else batch.in_a_loop()


def same_type(a: Typed, b: Typed) -> bool:
    return (a.shape, a.dtype) == (b.shape, b.dtype)


def positions(index: Index, shape: Shape, *first: Any) -> Any:
    """The expression's values over a shape. `first` are coordinates that come before the shape's own."""
    grid = {f"i{axis}": coord for axis, coord in enumerate((*first, *np.indices(shape, sparse=True)))}
    return index.substitute(grid, np.minimum, np.maximum)
