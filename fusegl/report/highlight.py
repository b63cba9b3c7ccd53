"""Splits GLSL into the runs that the page colours."""

from itertools import groupby


def highlight(source: str) -> list[tuple[str, str]]:
    """Pairs of a CSS class and text. They are not markup, so nothing in them needs escaping."""
    from pygments.lexers.graphics import GLShaderLexer
    from pygments.token import Comment, Keyword, Number

    classes = {Comment.Preproc: "p", Comment: "c", Keyword.Type: "t", Keyword: "k", Number: "n"}
    tokens = list(GLShaderLexer(stripnl=False, ensurenl=False).get_tokens(source))
    kinds = {kind for kind, _ in tokens}
    names = {kind: next((name for base, name in classes.items() if kind in base), "") for kind in kinds}
    runs = groupby(tokens, lambda token: names[token[0]])
    return [(name, "".join(text for _, text in run)) for name, run in runs]
