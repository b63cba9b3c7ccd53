"""Puts a shader together from its statements, for either stage."""

import re
import string
from collections.abc import Callable
from typing import NamedTuple

from fusegl.codegen import library, user
from fusegl.codegen.lower import Lowered
from fusegl.codegen.scalars import ZERO
from fusegl.codegen.schedule import Schedule
from fusegl.codegen.ssa import comment_text

# The integers that reach a shader in its uniform `launch`.
_LAUNCH = re.compile(
    r"first_place|end_place|count|first_check|nothing|fuel|resumed|probing|pass\d+|window_end|width_bits"
    r"|\w+_(start|size|shift|last)"
)
_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation.replace("_", ""), " "))
# Once llvmpipe's loop budget is spent, a loop runs its body at most once.
LOOP_PROBE = ["int probes = 0;", "while (probes < 2 + nothing) probes++;", "bool is_cut = probes < 2;"]


class Shader(NamedTuple):
    source: str
    full_source: str
    launch: tuple[str, ...]


def assemble(
    lowered: Lowered,
    head: Callable[[int, set[str]], str],
    statements: list[str],
    on_hard_case: str,
    quick: bool,
) -> Shader:
    """`head` writes the declarations, given the length of `launch` and the names in use."""
    everything = names(statements + [line for lines in lowered.functions.values() for line in lines])
    has_hard_case = quick and "hard_case" in library.link(" ".join(everything), quick=True)
    used = (
        "nothing" if name == ZERO else name for name in everything + names([on_hard_case] * has_hard_case)
    )
    launch = tuple(filter(_LAUNCH.fullmatch, dict.fromkeys(used)))

    def function(signature: str, lines: list[str]) -> str:
        own = set(names(lines))
        start = [f"int {name} = launch[{i}];" for i, name in enumerate(launch) if name in own]
        if ZERO in own:
            start.append(f"float {ZERO} = intBitsToFloat(launch[{launch.index('nothing')}]);")
        return f"{signature} {{\n" + "\n".join(f"    {line}".rstrip() for line in start + lines) + "\n}"

    def source(quick: bool) -> str:
        helpers = library.link(" ".join(everything), quick=quick)
        main = statements + [f"if (hard_case) {on_hard_case}"] * ("hard_case" in helpers)
        sections = [
            head(len(launch), set(names(main))),
            *helpers.values(),
            *(function(*each) for each in lowered.functions.items()),
            *("\n".join(user.function(*each)) for each in lowered.snippets.items()),
            function("void main()", main),
        ]
        return re.sub(r"\n{3,}", "\n\n", "\n\n".join(sections)).replace("{\n\n", "{\n") + "\n"

    full = source(False)
    return Shader(source(True) if has_hard_case else full, full, launch)


def title(lowered: Lowered, schedule: Schedule, worker: str) -> str:
    """A comment that says what the shader does."""
    tile = "x".join(str(side) for side in schedule.tile if side > 1)
    if schedule.team or schedule.staged:
        work = "The invocations of a work group share each reduction, through shared memory"
    elif schedule.rows:
        work = f"Each {worker} goes along a whole row, {tile or 1} elements at a time"
    else:
        lanes = tile or schedule.flat or 1
        work = f"Each {worker} computes {'one element' if lanes == 1 else f'{lanes} elements, unrolled'}"
    return f"// {comment_text('Fused: ' + ', '.join(lowered.ops))}\n// {work}."


def names(statements: list[str]) -> list[str]:
    """Each once, in the order of their first use."""
    code = "\n".join(line for line in statements if not line.lstrip().startswith("//"))
    return list(dict.fromkeys(code.translate(_PUNCTUATION).split()))
