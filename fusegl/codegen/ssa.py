"""A shader's body as single assignments. Equal expressions are computed once."""

from collections import Counter

from fusegl.ir.graph import Line

_EXACT = ("float", "double", "bool")  # a comparison can be rewritten unsoundly too


class Body:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._names: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._line: Line | None = None

    def assign(self, glsl_type: str, hint: str, expression: str) -> str:
        """The name of a variable that holds `expression`."""
        if expression.isidentifier():
            return expression
        if expression not in self._names:
            self._names[expression] = name = f"{hint}_{self._counts[hint]}"
            self._counts[hint] += 1
            # Without `precise`, drivers reorder sums and assume that there is no NaN.
            self.lines.append(f"{'precise ' * (glsl_type in _EXACT)}{glsl_type} {name} = {expression};")
        return self._names[expression]

    def comment(self, line: Line | None) -> None:
        """Ties what follows to the user's source."""
        if line and line != self._line:
            self._line = line
            self.lines += ["", f"// {comment_text(line.brief)}"]


def comment_text(text: str) -> str:
    """Printable ASCII with no backslash, which could join the next line to the comment."""
    return "".join(char if " " <= char <= "~" and char != "\\" else "?" for char in text)[:160]
