"""A user's GLSL as an elementwise op."""

import re
from collections.abc import Callable
from typing import Any

from fusegl.errors import TraceError
from fusegl.ir.dtypes import FLOAT32
from fusegl.ir.ops import Op, Snippet
from fusegl.jitted import jit
from fusegl.trace import recording
from fusegl.trace.operands import as_node, deliver

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_MAX_PARAMETERS = 6  # with its result and the status flags, the eight storage blocks that every device has


def elementwise(parameters: str, body: str, name: str | None = None) -> Callable[..., Any]:
    """An op that broadcasts and fuses like a built-in one, from the body of a GLSL function of floats.

        lerp = elementwise("a, b, t", "return a + t * (b - a);")

    Its arguments are converted to float32, and so is its result.
    """
    line = recording.user_line()
    name = name or "elementwise"
    names = tuple(each.strip() for each in parameters.split(","))
    if not all(re.fullmatch(r"[A-Za-z_]\w*", each, re.ASCII) for each in names) or len(set(names)) < len(
        names
    ):
        raise ValueError(
            f"parameters must be distinct names with commas between them, such as 'a, b', not {parameters!r}"
        )
    if len(names) > _MAX_PARAMETERS:
        raise ValueError(
            f"a snippet takes at most {_MAX_PARAMETERS} parameters, and this one has {len(names)}"
        )
    # Comments go, with their lines kept, so they may hold any character.
    code = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), "\n".join(body.splitlines()))
    if mistake := _leaves_its_function(code):
        raise TraceError(
            f"the GLSL of {name!r} must be the body of one function, but {mistake}\n  defined at {line}"
        )
    op = Op(
        name, None, {}, cost=len(re.findall(r"[-+*/(]", code)) + 1, snippet=Snippet(name, names, code, line)
    )

    def apply(*args: Any) -> Any:
        if len(args) != len(names):
            raise TypeError(f"{name}({parameters}) takes {len(names)} arguments, and was given {len(args)}")
        nodes = tuple(as_node(arg, FLOAT32) for arg in args)
        shape = recording.broadcast_shape(*(node.shape for node in nodes))
        return deliver(recording.add("snippet", nodes, shape, FLOAT32, op))

    apply.__name__ = apply.__qualname__ = name
    return jit(apply)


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
