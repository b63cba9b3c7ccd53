"""Shrinks the runner. It relies on Biome's formatting, and is not for any other JavaScript."""

import re
from collections import Counter
from itertools import pairwise, product
from string import ascii_letters, ascii_uppercase
from typing import Any

from pygments.lexers.javascript import JavascriptLexer
from pygments.token import Comment, Keyword, Name, Punctuation, String, Whitespace

Token = tuple[Any, str]  # its kind and its text

_NEEDLESS = re.compile(r"^(import [^;]*;$|export | +)", re.MULTILINE)
_VARIABLE = re.compile(r"\b(?:const|let|class|function\*?) (\w+)")
_LIST = re.compile(r"(?:\bconst \[|\bfunction\*? \w+\()([\w, ]+)")  # of variables, or of parameters
_METHOD = re.compile(r"^ +(?:async |\*)?(\w+)\(.*\) \{$", re.MULTILINE)
_WOULD_MERGE = re.compile(r"[\w$]{2}|\+\+|--")
_SYNONYMS = {"const": "let", "true": "!0", "false": "!1"}
_SHORT = [*ascii_uppercase, *map("".join, product("$_XYZ", ascii_letters))]


def minified(source: str, *, exported: str) -> str:
    """The variable `exported` keeps its name."""
    lexed = JavascriptLexer().get_tokens(_NEEDLESS.sub("", source))
    tokens = [(kind, text) for kind, text in lexed if text and kind not in Comment and kind not in Whitespace]
    variables = {*_VARIABLE.findall(source), *" ".join(_LIST.findall(source)).replace(",", " ").split()}
    variables -= {exported, *_METHOD.findall(source), *_properties(tokens)}
    uses = Counter(text for kind, text in tokens if kind in Name and text in variables and len(text) > 2)
    short = {name: _SHORT[rank] for rank, (name, _) in enumerate(uses.most_common())} | _SYNONYMS
    kept = [";"]
    for kind, text in tokens:
        if kind in Punctuation and text in ")]}" and kept[-1] in (",", ";"):
            kept.pop()
        elif kind not in String and _WOULD_MERGE.fullmatch(kept[-1][-1] + text[0]):
            kept.append(" ")
        kept.append(short.get(text, text) if kind in Name or kind in Keyword else text)
    return "".join(kept[1:])


def _properties(tokens: list[Token]) -> set[str]:
    """The names that follow a dot, or may be an object's keys."""
    found, brackets = set(), [""]
    for (_, before), (kind, text) in pairwise(tokens):
        if before == "." or (brackets[-1] == "{" and before in "{,"):
            found.add(text)
        if kind in Punctuation and text in "([{":
            brackets.append(text)
        elif kind in Punctuation and text in ")]}":
            brackets.pop()
    return found
