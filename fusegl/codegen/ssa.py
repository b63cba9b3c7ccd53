"""A shader's body as single assignments.

Equal expressions are computed once, and each in the outermost loop that has all its variables, which
hoists whatever doesn't vary.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from fusegl.ir.graph import Line

_EXACT = ("float", "double", "bool")  # a comparison can be rewritten unsoundly too
_NAME = re.compile(r"[A-Za-z_]\w*")


@dataclass(eq=False)
class Scope:
    """The function's body, or a loop."""

    parent: "Scope | None" = None
    head: str = ""
    depth: int = 0
    trips: int = 1
    statements: "list[str | Scope]" = field(default_factory=list)
    line: Line | None = None  # that the last statement came from

    def passes(self) -> int:
        """Of the loops inside it, as llvmpipe counts them."""
        loops = (each for each in self.statements if isinstance(each, Scope))
        return sum(loop.trips * (1 + loop.passes()) + 1 for loop in loops)

    def text(self) -> Iterator[str]:
        for statement in self.statements:
            if isinstance(statement, str):
                yield statement
            else:
                yield from (f"{statement.head} {{", *(f"    {line}" for line in statement.text()), "}")


class Body:
    def __init__(self) -> None:
        self.root = Scope()
        self.line: Line | None = None  # of the user's source, for the statements that follow
        self._names: dict[str, str] = {}
        self._scopes: dict[str, Scope] = {}  # of the names that live inside a loop
        self._counts: Counter[str] = Counter()

    def name(self, hint: str, scope: Scope | None = None) -> str:
        name = f"{hint}_{self._counts[hint]}"
        self._counts[hint] += 1
        if scope and scope.parent:
            self._scopes[name] = scope
        return name

    def scope_of(self, names: Iterable[str]) -> Scope:
        scopes = (self._scopes[name] for name in names if name in self._scopes)
        return max(scopes, key=lambda scope: scope.depth, default=self.root)

    def assign(self, glsl_type: str, hint: str, expression: str) -> str:
        """The name of a variable that holds `expression`."""
        if expression.isidentifier():
            return expression
        if expression not in self._names:
            scope = self.scope_of(_NAME.findall(expression))
            self._names[expression] = self.declare(glsl_type, self.name(hint, scope), expression, scope)
        return self._names[expression]

    def declare(self, glsl_type: str, name: str, expression: str, scope: Scope | None = None) -> str:
        scope = scope or self.scope_of(_NAME.findall(expression))
        if scope.parent:
            self._scopes[name] = scope
        # Without `precise`, drivers reorder sums and assume that there is no NaN.
        self.do(f"{'precise ' * (glsl_type in _EXACT)}{glsl_type} {name} = {expression};", scope)
        return name

    def do(self, statement: str, scope: Scope | None = None) -> None:
        scope = scope or self.scope_of(_NAME.findall(statement))
        if self.line != scope.line:
            scope.line = self.line
            scope.statements += ["", *([f"// {comment_text(self.line.brief)}"] if self.line else [])]
        scope.statements.append(statement)

    def open(self, parent: Scope, trips: int) -> tuple[Scope, str]:
        """A loop and its counter. It joins `parent` when closed, after all that was hoisted from it."""
        scope = Scope(parent, depth=parent.depth + 1, trips=trips)
        counter = self.name("step", scope)
        scope.head = f"for (int {counter} = 0; {counter} < {trips}; {counter}++)"
        return scope, counter

    def close(self, scope: Scope) -> None:
        assert scope.parent
        scope.parent.statements.append(scope)


def comment_text(text: str) -> str:
    """Printable ASCII with no backslash, which could join the next line to the comment."""
    return "".join(char if " " <= char <= "~" and char != "\\" else "?" for char in text)[:160]
