"""Puts the runner's files together with an exported function's data."""

import json
import re
from functools import cache
from pathlib import Path

from pygments.lexers.javascript import JavascriptLexer
from pygments.token import Comment, Punctuation, String, Whitespace

from fusegl.web.data import Json

_FOLDER = Path(__file__).parent
# Each comes after those that it imports.
_RUNNER = "borrowing", "device", "numbers", "pictures", "values", "steps", "selftest", "load"
_NEEDLESS = re.compile(r"^(import [^;]*;$|export | +)", re.MULTILINE)
_WOULD_MERGE = re.compile(r"\w\w|\+\+|--")


def asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


def script(name: str) -> str:
    """As a part of one module, without comments and needless spaces. Each statement has its semicolon."""
    kept = [";"]
    for kind, text in JavascriptLexer().get_tokens(_NEEDLESS.sub("", asset(name))):
        if kind in Comment or kind in Whitespace or not text:
            continue
        if kind in Punctuation and text in ")]}" and kept[-1] in (",", ";"):
            kept.pop()
        elif kind not in String and _WOULD_MERGE.fullmatch(kept[-1][-1] + text[0]):
            kept.append(" ")
        kept.append(text)
    return "".join(kept[1:])


@cache
def runner() -> str:
    return "\n".join(script(f"runner/{name}.js") for name in _RUNNER)


def literal(data: Json) -> str:
    """Without a "<", no text can end a script element or open a comment in it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def module(data: Json) -> str:
    start = "export default (options) => load(DATA, import.meta.url, options);"
    return f"// Made by fusegl.\n{runner()}\nconst DATA = {literal(data)};\n{start}\n"
