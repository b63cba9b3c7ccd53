"""Puts a shader together from its statements, for either stage."""

import hashlib
from typing import NamedTuple, Protocol

from fusegl.artifact import FLAGS, Shader, UserCode
from fusegl.codegen.glsl import library
from fusegl.codegen.lower import Lowered
from fusegl.codegen.printing import user
from fusegl.codegen.printing.printer import Printer, anonymous, plain
from fusegl.codegen.scalars import ZERO
from fusegl.codegen.schedule import Schedule
from fusegl.limits import Limits


class Stage(Protocol):
    """What differs between compute and fragment shaders."""

    samplers: tuple[str, ...]
    user_code: tuple[UserCode, ...]

    def head(self, p: Printer, launch: int, flags: list[str]) -> list[str]:
        """The declarations, given the length of `launch` and the flags that the shader may raise."""

    def main(self, p: Printer) -> list[str]: ...

    def report(self, p: Printer, flags: list[str], is_first: bool) -> list[str]:
        """The last statements, which let the host know of these flags. The first shader is the fast one."""

    def vertex(self, p: Printer) -> str:
        """The vertex shader, if there is one."""


class Printed(NamedTuple):
    shader: Shader
    full_shader: Shader  # the same object, if the first leaves nothing out
    launch: tuple[str, ...]
    flags: tuple[str, ...]  # that either may raise


def assemble(lowered: Lowered, stage: Stage, fast: bool, limits: Limits) -> Printed:
    sources = _Sources(lowered, stage, fast, limits, Printer(limits, lowered.body.uniforms))
    shaders = [_shader(text, sources.vertex, stage) for text in sources.texts]
    return Printed(shaders[0], shaders[-1], sources.launch, tuple(sources.flags))


class _Text(NamedTuple):
    """A shader's sections, in order. Only the first, third and last come from a printer."""

    head: str
    helpers: list[str]
    readers: list[str]
    snippets: list[str]
    main: str


def _shader(text: _Text, vertex: str, stage: Stage) -> Shader:
    sections = [plain(text.head), *text.helpers, *map(plain, text.readers), *text.snippets, plain(text.main)]
    printed = anonymous("\n".join([text.head, *text.readers, text.main, vertex]))
    key = hashlib.sha256("\n".join([printed, *text.helpers, *text.snippets]).encode()).hexdigest()
    return Shader(key, "\n\n".join(sections) + "\n", plain(vertex), stage.samplers, stage.user_code)


class _Function(NamedTuple):
    signature: str
    lines: list[str]
    variables: set[str]  # that the lines use


class _Variant(NamedTuple):
    """The first shader, or the full one."""

    main: _Function
    helpers: dict[str, str]
    flags: list[str]


class _Sources:
    """`texts` holds the first shader, and then the full one if that is another."""

    def __init__(self, lowered: Lowered, stage: Stage, fast: bool, limits: Limits, p: Printer) -> None:
        self._lowered, self._stage, self._limits, self._p = lowered, stage, limits, p
        # A software renderer may cap loops further out than the self-test looks.
        has_loop = any(each.has_loop for each in lowered.snippets)
        self._may_be_cut = (limits.caps_loops or limits.software) and has_loop
        self._readers = [
            self._function(
                user.reader_head(each.snippet, each.name, each.position), [*p.lines(each.statements)]
            )
            for each in lowered.table_readers
        ]
        main = self._main()
        helpers = [library.link(p.functions, limits, fast=each) for each in (fast, False)]
        is_opaque = any("opaque_zero" in each for each in helpers)
        first, full = (self._variant(main, each, is_opaque, each is helpers[0]) for each in helpers)
        variants = [full] if first.main == full.main else [first, full]
        used = set().union(*(each.variables for each in (*self._readers, first.main, full.main)))
        self.launch = tuple(name for name in p.uniforms if name in used)
        self.flags = first.flags
        self.texts = [self._text(variant) for variant in variants]
        self.vertex = stage.vertex(p)

    def _function(self, signature: str, lines: list[str]) -> _Function:
        """Of the lines that have just been printed."""
        p = self._p
        if ZERO.name in p.variables:
            p.uniform("nothing")
        variables, p.variables = p.variables, set()
        return _Function(signature, lines, variables)

    def _main(self) -> _Function:
        p = self._p
        lines = self._stage.main(p)
        if self._may_be_cut:  # once llvmpipe's loop budget is spent, a loop runs its body at most once
            probe = f"while (probes < 2 + {p.uniform('nothing')}) probes++;"
            lines += ["int probes = 0;", probe, "bool loops_cut = probes < 2;"]
        for name in library.link(p.functions, self._limits):
            if name.startswith(("least_", "greatest_")):  # a watch keeps an extreme, to be judged once
                p.functions[f"settle_{name}"] = None
                lines.append(f"settle_{name}();")
        return self._function("void main()", lines)

    def _variant(self, main: _Function, helpers: dict[str, str], is_opaque: bool, is_first: bool) -> _Variant:
        flags = [flag for flag in FLAGS if flag in helpers or (flag == "loops_cut" and self._may_be_cut)]
        start = [f"opaque_zero = {self._p.uniform('nothing')};"] if is_opaque else []
        whole = self._function(
            main.signature, start + main.lines + self._stage.report(self._p, flags, is_first)
        )
        whole.variables.update(main.variables)
        return _Variant(whole, helpers, flags)

    def _text(self, variant: _Variant) -> _Text:
        head = self._stage.head(self._p, len(self.launch), variant.flags)
        return _Text(
            "\n".join([version(self._limits), *head]),
            list(variant.helpers.values()),
            list(map(self._definition, self._readers)),
            ["\n".join(user.function(*each)) for each in self._lowered.snippets.items()],
            self._definition(variant.main),
        )

    def _definition(self, function: _Function) -> str:
        p = self._p
        lines = [
            f"int {p.name(name)} = launch[{position}];"
            for position, name in enumerate(self.launch)
            if name in function.variables
        ]
        if ZERO.name in function.variables:
            lines.append(f"float {p.name(ZERO.name)} = intBitsToFloat({p.name('nothing')});")
        text = [f"{function.signature} {{"]
        for line in lines + function.lines:
            if line or (text[-1] and not text[-1].endswith("{")):  # no blank line comes twice, or first
                text.append(f"    {line}" if line else "")
        return "\n".join([*text, "}"])


def version(limits: Limits) -> str:
    """OpenGL ES computes in 16 bits unless it is told otherwise."""
    kinds = ("float", "int", "usampler2D") if limits.is_es else ()
    return "\n".join([f"#version {limits.glsl}", *(f"precision highp {kind};" for kind in kinds)])


def title(p: Printer, lowered: Lowered, schedule: Schedule, worker: str) -> list[str]:
    """Comments that say what the shader does."""
    tile = "x".join(str(side) for side in schedule.tile if side > 1)
    if schedule.is_cooperative:
        work = "The invocations of a work group share each reduction, through shared memory"
    elif schedule.rows:
        work = f"Each {worker} goes along a whole row, {tile or 1} elements at a time"
    else:
        lanes = tile or schedule.flat or 1
        work = f"Each {worker} computes {'one element' if lanes == 1 else f'{lanes} elements, unrolled'}"
    return p.comment(f"Fused: {', '.join(lowered.ops)}") + p.comment(f"{work}.")
