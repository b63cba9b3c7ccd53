"""Puts the runner's files together with an exported function's data."""

import json
import re
from functools import cache
from pathlib import Path

from fusegl.web.data import Json

SIGNATURE = "// Made by fusegl.\n"
_FOLDER = Path(__file__).parent
# Each comes after those that it imports.
_RUNNER = "borrowing", "device", "numbers", "pictures", "values", "steps", "selftest", "load"
_NEEDLESS = re.compile(r"^(import [^;]*;$|export | +)", re.MULTILINE)
# With a capital in it, a name at the top of a file is no local's or key's too.
_PRIVATE = re.compile(r"^(?:export )?(?:async )?(?:const|class|function\*?) (\w*[A-Z]\w*)", re.MULTILINE)
_WOULD_MERGE = re.compile(r"[\w$]{2}|\+\+|--")


def asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


@cache
def runner(*others: str) -> str:
    """As one small module, with the other scripts after it."""
    files = [*(f"runner/{name}.js" for name in _RUNNER), *others]
    return _minified("".join(map(asset, files)))


def _minified(source: str) -> str:
    """Each of its statements has to end in a semicolon."""
    from pygments.lexers.javascript import JavascriptLexer
    from pygments.token import Comment, Name, Punctuation, String, Whitespace

    names = [name for name in _PRIVATE.findall(source) if not re.search(rf"\w\??\.{name}\b", source)]
    short, kept = {name: f"${number:x}" for number, name in enumerate(names)}, [";"]
    for kind, text in JavascriptLexer().get_tokens(_NEEDLESS.sub("", source)):
        if kind in Comment or kind in Whitespace or not text:
            continue
        if kind in Punctuation and text in ")]}" and kept[-1] in (",", ";"):
            kept.pop()
        elif kind not in String and _WOULD_MERGE.fullmatch(kept[-1][-1] + text[0]):
            kept.append(" ")
        kept.append(short.get(text, text) if kind in Name else text)
    return "".join(kept[1:])


def literal(data: Json) -> str:
    """Without a "<", no text can end a script element or open a comment in it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def module(data: Json) -> str:
    start = "export default (options) => load(DATA, import.meta.url, options);"
    return f"{SIGNATURE}{runner()}\nconst DATA = {literal(data)};\n{start}\n"
