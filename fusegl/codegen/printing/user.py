"""Prints a user's GLSL as a function."""

from fusegl.artifact import UserCode
from fusegl.ir.snippet import Snippet


def reader_head(snippet: Snippet, name: str, position: int) -> str:
    """Of the function through which it reads one of its tables."""
    table = snippet.tables[position]
    coords = ", ".join(f"int at{axis}" for axis in range(table.rank))
    return f"{table.glsl_type} {name}_read{position}({coords})"


def function(snippet: Snippet, name: str) -> tuple[str, str, str]:
    """The lines before the body, the body, and those after. Macros keep the tables' names local."""
    before, after = [], ["}"]
    for position, table in enumerate(snippet.tables):
        coords = ", ".join(f"at{axis}" for axis in range(table.rank))
        before.append(f"#define {table.name}({coords}) {name}_read{position}({coords})")
        after.append(f"#undef {table.name}")
    before.append(f"{snippet.result} {name}({', '.join(snippet.parameters)}) {{")
    before += (f"    const int {extent} = {size};" for extent, size in snippet.constants)
    return "\n".join(before), snippet.body, "\n".join(after)


def alone(snippet: Snippet, head: str, vertex: str = "") -> UserCode:
    """In a shader that does nothing, to be checked by itself."""
    stubs = [
        f"{reader_head(snippet, 'snippet', position)} {{ return {table.glsl_type}(0); }}"
        for position, table in enumerate(snippet.tables)
    ]
    before, body, after = function(snippet, "snippet")
    start = "\n".join([head, "void main() {}", *stubs, before, ""])
    return UserCode(
        name=snippet.name,
        defined_at=str(snippet.line),
        body=body,
        source=f"{start}{body}\n{after}\n",
        vertex_source=vertex,
        lines_before=start.count("\n"),
        aliases={f"snippet_read{position}": table.name for position, table in enumerate(snippet.tables)},
    )
