"""A user's GLSL as an op: elementwise, or reading its inputs anywhere."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from fusegl.api.jitted import jit
from fusegl.errors import TraceError
from fusegl.ir.dtypes import BOOL, FLOAT32, INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import axes
from fusegl.ir.ops import Op
from fusegl.ir.primitives import UserElementwise, UserKernel
from fusegl.ir.shape import Shape, broadcast_shape
from fusegl.ir.snippet import Snippet, Table
from fusegl.ir.spec import as_shape
from fusegl.trace import recording
from fusegl.trace.operands import as_node, deliver, operand, sample
from fusegl.trace.recording import builder

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MAX_PARAMETERS = 6  # with its result and the status flags, the eight storage blocks that every device has
_TYPES: dict[str, np.dtype] = {"float": FLOAT32, "int": INT32, "uint": np.dtype(np.uint32), "bool": BOOL}
_PARAMETER = re.compile(rf"\s*(?:({'|'.join(_TYPES)})\s+)?(\w+)\s*(?:\[([^\]]*)\])?\s*")


def elementwise(parameters: str, body: str, name: str | None = None) -> Callable[..., Any]:
    """An op that broadcasts and fuses like a built-in one, from the body of a GLSL function of floats.

        lerp = elementwise("a, b, t", "return a + t * (b - a);")

    Its arguments are converted to float32, and so is its result.
    """
    names = _names(parameters.split(","), "parameters")
    if len(names) > _MAX_PARAMETERS:
        raise ValueError(
            f"a snippet takes at most {_MAX_PARAMETERS} parameters, and this one has {len(names)}"
        )
    snippet = _snippet(name or "elementwise", [f"float {each}" for each in names], body)
    return jit(_Call(snippet, names, _elementwise), fullgraph=True)


def _elementwise(snippet: Snippet) -> Callable[..., Any]:
    op = _op(snippet)

    def apply(*args: Any) -> Any:
        nodes = tuple(as_node(arg, FLOAT32) for arg in args)
        shape = broadcast_shape(*(node.shape for node in nodes))
        return deliver(builder().add(UserElementwise(op), nodes, shape, FLOAT32))

    return apply


class _Parameter(NamedTuple):
    glsl_type: str
    name: str
    extents: tuple[str, ...]  # none for a scalar


def kernel(
    parameters: str,
    index: str,
    body: str,
    *,
    shape: Callable[..., int | Iterable[int]] | int | Iterable[int] | None = None,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> Callable[..., Any]:
    """An op from the body of a GLSL function that computes the element at `index`.

        shift = kernel("x[n], int by", "i", "return x(n - 1 - i + by);")

    parameters: arrays, with a name for each extent, and scalars. Each may start with float (the default),
        int, uint or bool. The body reads an array by calling it, and gets 0 out of range.
    shape: the result's, or a function that gives it from the arguments, with shapes in place of the arrays.
        The default is the first array's.
    dtype: float32, int32, uint32 or bool.
    """
    declared = _declared(parameters)
    arrays = [each for each in declared if each.extents]
    scalars = [each for each in declared if not each.extents]
    coords = _names(index.split(","), "the index") if index.strip() else ()
    extents = dict.fromkeys(extent for each in arrays for extent in each.extents)
    _names(
        [*(each.name for each in declared), *extents, *coords] or ["none"],
        "the parameters, extents and index",
    )
    result = next((glsl_type for glsl_type, each in _TYPES.items() if each == np.dtype(dtype)), None)
    if not result:
        raise ValueError(f"a kernel's dtype is float32, int32, uint32 or bool, not {np.dtype(dtype)}")
    if len(arrays) > _MAX_PARAMETERS:
        raise ValueError(f"a kernel reads at most {_MAX_PARAMETERS} arrays, and this one has {len(arrays)}")
    if not arrays and shape is None:
        raise ValueError("a kernel that reads no array needs shape=")
    own = [*(f"int {each}" for each in coords), *(f"{each.glsl_type} {each.name}" for each in scalars)]
    tables = tuple(Table(each.name, each.glsl_type, len(each.extents)) for each in arrays)
    snippet = replace(_snippet(name or "kernel", own or ["int unused"], body), result=result, tables=tables)
    return jit(
        _Call(snippet, [each.name for each in declared], _kernel, declared, coords, shape), fullgraph=True
    )


def _kernel(
    snippet: Snippet, declared: list[_Parameter], coords: tuple[str, ...], shape: Any
) -> Callable[..., Any]:
    arrays = [each for each in declared if each.extents]
    scalars = [each for each in declared if not each.extents]
    extents = dict.fromkeys(extent for each in arrays for extent in each.extents)

    @lru_cache(maxsize=256)  # so that equal calls are one op
    def op_for(*sizes: int) -> Op:
        return _op(replace(snippet, constants=tuple(zip(extents, sizes, strict=True))))

    def apply(*args: Any) -> Any:
        nodes = {each: _argument(snippet.name, each, arg) for each, arg in zip(declared, args, strict=True)}
        sizes = _sizes(snippet.name, {each: nodes[each].shape for each in arrays})
        given = (nodes[each].shape if each.extents else arg for each, arg in zip(declared, args, strict=True))
        if shape is None:
            out = nodes[arrays[0]].shape
        else:
            out = as_shape(shape(*given) if callable(shape) else shape)
        if len(out) != len(coords):
            raise ValueError(
                f"the index of {snippet.name} has {len(coords)} names, and its result the shape {out}"
            )
        values = [*(builder().index(out, coord) for coord in axes(out)), *map(nodes.__getitem__, scalars)]
        inputs = (*map(nodes.__getitem__, arrays), *(values or [recording.constant(0, INT32)]))
        return deliver(builder().add(UserKernel(op_for(*sizes)), inputs, out, _TYPES[snippet.result]))

    return apply


def _declared(parameters: str) -> list[_Parameter]:
    declared = []
    for text in re.split(r",(?![^\[]*\])", parameters) if parameters.strip() else ():
        if not (match := _PARAMETER.fullmatch(text)):
            raise ValueError(
                f"a parameter is like 'x[rows, columns]', 'int ids[n]' or 'float scale', not {text!r}"
            )
        extents = () if match[3] is None else tuple(each.strip() for each in match[3].split(","))
        if not all(map(str.isidentifier, extents)):
            raise ValueError(
                f"each extent needs a name, as in 'x[rows, columns]', unlike in {text.strip()!r}"
            )
        declared.append(_Parameter(match[1] or "float", match[2], extents))
    return declared


def _argument(name: str, parameter: _Parameter, value: Any) -> Node:
    dtype, value = _TYPES[parameter.glsl_type], operand(value)
    given = np.result_type(sample(value))
    if (dtype.kind != "f" and given.kind == "f") or (dtype == BOOL and given != BOOL):
        raise TypeError(f"{name} declares {parameter.name} as {parameter.glsl_type}, and was given {given}")
    if type(value) in (int, float):
        value = dtype.type(value)
        node = builder().parameter(int(value)) if dtype == INT32 else as_node(value)
    else:
        if dtype.kind in "iu" and not np.can_cast(given, dtype):
            limits = np.iinfo(dtype)
            message = f"a value of {parameter.name} doesn't fit the {dtype} that {name} declares"
            recording.require_between(as_node(value), limits.min, limits.max + 1, OverflowError, message)
        node = as_node(value, dtype)
    if len(node.shape) != len(parameter.extents):
        wanted = f"[{', '.join(parameter.extents)}]" if parameter.extents else "a scalar"
        raise ValueError(
            f"{name} declares {parameter.name} as {wanted}, and was given the shape {node.shape}"
        )
    return node


def _sizes(name: str, shapes: dict[_Parameter, Shape]) -> list[int]:
    sizes: dict[str, int] = {}
    for parameter, shape in shapes.items():
        for extent, size in zip(parameter.extents, shape, strict=True):
            if sizes.setdefault(extent, size) != size:
                raise ValueError(f"in {name}, {extent} is {sizes[extent]}, but {size} in {parameter.name}")
    return list(sizes.values())


def _names(texts: Iterable[str], what: str) -> tuple[str, ...]:
    names = tuple(each.strip() for each in texts)
    if len(set(names)) < len(names) or not all(
        re.fullmatch(r"[A-Za-z_]\w*", each, re.ASCII) for each in names
    ):
        raise ValueError(f"{what} must be distinct names with commas between them, not {', '.join(names)!r}")
    return names


def _snippet(name: str, parameters: list[str], body: str) -> Snippet:
    line = recording.user_line()
    # Comments go, with their lines kept, so they may hold any character.
    code = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), "\n".join(body.splitlines()))
    if mistake := _leaves_its_function(code):
        raise TraceError(
            f"the GLSL of {name!r} must be the body of one function, but {mistake}\n  defined at {line}"
        )
    return Snippet(name, tuple(parameters), code, line)


def _op(snippet: Snippet) -> Op:
    """A loop, or reads from anywhere, may cost any amount: such a value is stored rather than recomputed."""
    cost = len(re.findall(r"[-+*/(]", snippet.body)) + 1
    if snippet.tables or snippet.has_loop:
        cost += 150
    return Op(snippet.name, None, {}, cost=cost, snippet=snippet)


class _Call:
    """The function that `make(snippet, *options)` gives. Unlike a closure, it can be pickled."""

    def __init__(
        self, snippet: Snippet, names: Sequence[str], make: Callable[..., Callable[..., Any]], *options: Any
    ) -> None:
        self.__name__ = self.__qualname__ = snippet.name
        self._names, self._apply = names, make(snippet, *options)
        self._recipe = (snippet, names, make, *options)

    def __call__(self, *args: Any) -> Any:
        names = self._names
        if len(args) != len(names):
            raise TypeError(
                f"{self.__name__}({', '.join(names)}) takes {len(names)} arguments, and was given {len(args)}"
            )
        return self._apply(*args)

    def __reduce__(self) -> Any:
        return _Call, self._recipe


def _leaves_its_function(code: str) -> str:
    """How the code would affect the rest of the shader that it is fused into; empty if it wouldn't."""
    depth = 0
    for number, text in enumerate(code.split("\n"), start=1):
        if stray := re.search(r"[#\\]|/\*|[^\t -~]", text):
            return f"line {number} has {stray[0]!r}: {text.strip()}"
        for char in text:
            depth += {"{": 1, "}": -1}.get(char, 0)
            if depth < 0:
                return f"line {number} closes a brace that it never opened: {text.strip()}"
    return "a brace is never closed" if depth else ""
