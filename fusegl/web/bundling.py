"""Puts the runner's files together with an exported function's data."""

import json
from functools import cache
from pathlib import Path

from fusegl.web.data import Json

SIGNATURE = "// Made by fusegl.\n"
_FOLDER = Path(__file__).parent
# Each comes after those that it imports.
_RUNNER = "borrowing", "device", "numbers", "pictures", "values", "steps", "selftest", "load"


def asset(name: str) -> str:
    return (_FOLDER / name).read_text(encoding="utf-8")


@cache
def runner(*others: str) -> str:
    """As one small module, with the other scripts after it."""
    from fusegl.web.minifying import minified  # Pygments is slow to import

    files = [*(f"runner/{name}.js" for name in _RUNNER), *others]
    return minified("".join(map(asset, files)), exported="load")


def literal(data: Json) -> str:
    """Without a "<", no text can end a script element or open a comment in it."""
    return json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")


def module(data: Json) -> str:
    start = "export default (options) => load(DATA, import.meta.url, options);"
    return f"{SIGNATURE}{runner()}\nconst DATA = {literal(data)};\n{start}\n"
