"""Picks from the math library the definitions that a shader uses.

A definition is a function, a macro or a global variable that starts in the first column, with the comment
directly above it. Only overloads share a name. Four naming rules keep the library short:

- A name ending in `_T` is written once over the type `real`, and stands for `_f32` and `_f64`
  wherever those have no definition of their own.
- `fast_x` replaces `x` in a fast shader. It leaves out a rare, costly case and sets `hard_case` on
  meeting it; the kernel then runs again with the full `x`.
- `gpu_x` replaces `x` on a device that `suits_gpu_code`.
- A `Workaround` as a prefix, as in `corrected_sqrt_f32`, replaces the definition on a device that needs it.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files

from fusegl.codegen.glsl import fma, precise, selects
from fusegl.codegen.glsl.tokens import identifiers, with_suffix
from fusegl.limits import Limits, Workaround

_FLOATS = {"f16", "f32", "f64"}


def suits_gpu_code(limits: Limits) -> bool:
    """Whether `fma` and `umulExtended` are there, and fast. GLSL got them together with `precise`."""
    return limits.has_precise and not limits.software and not limits.needs(Workaround.OPAQUE)


@cache
def _definitions() -> dict[str, str]:
    written: dict[str, str] = {}
    for path in files(__package__).iterdir():
        if not path.name.endswith(".glsl"):
            continue
        for name, text in _definitions_in(path.read_text(encoding="utf-8").splitlines()):
            written[name] = f"{written[name]}\n{text}" if name in written else text
    generic = {
        name[:-1] + suffix: with_suffix(text, suffix)
        for name, text in written.items()
        if name.endswith("_T")
        for suffix in ("f32", "f64")
    }
    return generic | {name: text for name, text in written.items() if not name.endswith("_T")}


def _definitions_in(lines: list[str]) -> Iterator[tuple[str, str]]:
    comment: list[str] = []
    code: list[str] = []
    for line in lines:
        if not code and (not line or line.startswith("//")):
            comment = [*comment, line] if line else []
            continue
        code.append(line)
        if _is_complete(code):
            _, name, *_ = (word for word in identifiers(code[0]) if word != "const")
            yield name, "\n".join(comment + code)
            comment, code = [], []


def _is_complete(code: list[str]) -> bool:
    if code[0].startswith("#"):
        return True
    if "{" not in "".join(code):
        return code[-1].partition("//")[0].rstrip().endswith(";")
    return code[-1] == "}" or (len(code) == 1 and code[0].endswith("}"))


def _is_of_floats(name: str) -> bool:
    return any(part[:3] in _FLOATS for part in name.split("_"))


@cache
def _definition(name: str, limits: Limits, fast: bool) -> str:
    definitions = _definitions()
    prefixes = [each.value for each, suffix in limits.workarounds if name.endswith(suffix)]
    if fast:
        prefixes.insert(0, "fast")
    if suits_gpu_code(limits):
        prefixes.append("gpu")
    variants = (f"{prefix}_{name}" for prefix in prefixes)
    chosen = next((variant for variant in variants if variant in definitions), name)
    text = definitions[chosen].replace(chosen, name)
    if suits_gpu_code(limits):
        text = fma.contracted(text)
    if limits.needs(Workaround.OPAQUE) and _is_of_floats(name) and "#define" not in text:
        text = precise.opaque_function(text)
    return selects.as_calls(text) if limits.is_es and name != "choose" else text


@cache
def _uses(name: str, limits: Limits, fast: bool) -> tuple[str, ...]:
    return tuple(dict.fromkeys(identifiers(_definition(name, limits, fast))))


def link(names: Iterable[str], limits: Limits, *, fast: bool = False) -> dict[str, str]:
    """The definitions of those of these names that are the library's, each after those that it needs."""
    definitions = _definitions()
    linked: dict[str, str] = {}
    seen = set()

    def add(name: str) -> None:
        if name in seen or name not in definitions:
            return
        seen.add(name)
        for needed in _uses(name, limits, fast):
            add(needed)
        linked[name] = _definition(name, limits, fast)

    for name in names:
        add(name)
    return linked


@cache
def has_hard_case(template: str, suffix: str) -> bool:
    """Whether a fast shader leaves out a case of this formula."""
    return "hard_case" in link(identifiers(with_suffix(template, suffix)), Limits(), fast=True)
