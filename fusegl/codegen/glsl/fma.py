"""Turns `a * b + c` in the math library into a call of `fma`, for a GPU, where `precise` keeps the two apart.

GLSL lets `fma` round once or twice, and the library is accurate either way. Where a product has to be rounded
by itself, the library gives it a name.
"""

import re
from collections.abc import Iterator

from fusegl.codegen.glsl.tokens import SEPARATORS, identifiers, tokens

_LOOSER = SEPARATORS | {"?", ":", "&&", "||", "|", "^", "&", "==", "!=", "<", "<=", ">", ">=", "<<", ">>"}
_DECLARED = re.compile(r"\b(?:float|double) (\w+)")
_LITERAL = re.compile(r"\d\.\d")
_CALL = re.compile(r"(?!fma\()\w+\(")


def contracted(definition: str) -> str:
    return _level(tokens(definition), set(_DECLARED.findall(definition)))


def _level(remaining: Iterator[str], floats: set[str]) -> str:
    """Reads up to the bracket that closes this level. `floats` are the variables that hold one."""
    text = ""
    parts: list[str] = []
    for token in remaining:
        if token in (")", "]"):
            break
        if token.endswith("("):
            parts.append(f"{token}{_level(remaining, floats)})")
        elif token == "[":
            parts.append(f"[{_level(remaining, floats)}]")
        elif token in _LOOSER:
            text += _sum(parts, floats) + token
            parts = []
        else:
            parts.append(token)
    return text + _sum(parts, floats)


def _sum(parts: list[str], floats: set[str]) -> str:
    """Its terms are still added from the left. A sign with no space after it belongs to its operand."""
    text = "".join(parts)
    signs = [i for i, part in enumerate(parts[:-1]) if part in ("+", "-") and parts[i + 1].isspace()]
    if not signs:
        return text
    left, sign, right = parts[: signs[-1]], parts[signs[-1]], parts[signs[-1] + 1 :]
    before, last = _sum(left, floats), "".join(right)
    if factors := _factors(right, floats):
        fused = f"fma({_signed(sign, factors[0])}, {factors[1]}, {before.strip()})"
    elif len(signs) == 1 and (factors := _factors(left, floats)):
        fused = f"fma({factors[0]}, {factors[1]}, {_signed(sign, last.strip())})"
    else:
        return before + sign + last
    return text.replace(text.strip(), fused)


def _factors(term: list[str], floats: set[str]) -> tuple[str, str] | None:
    """The operands of its last operator, if that multiplies floats."""
    operators = [i for i, part in enumerate(term) if part in ("*", "/", "%")]
    if not operators or term[operators[-1]] != "*":
        return None
    # A function of floats may give an integer.
    plain = "".join(part for part in term if not _CALL.match(part))
    if floats.isdisjoint(identifiers(plain)) and not _LITERAL.search(plain):
        return None
    return "".join(term[: operators[-1]]).strip(), "".join(term[operators[-1] + 1 :]).strip()


def _signed(sign: str, term: str) -> str:
    if sign == "+":
        return term
    return term[1:] if term.startswith("-") else f"-{term}"
