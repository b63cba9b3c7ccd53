"""Prints expressions and statements in a device's dialect of GLSL."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np

from fusegl.codegen.glsl import precise, selects
from fusegl.codegen.glsl.tokens import identifiers, with_suffix
from fusegl.codegen.ssa.expressions import (
    Call,
    Element,
    Expression,
    Formula,
    Literal,
    Member,
    Operation,
    Select,
    Variable,
)
from fusegl.codegen.ssa.statements import (
    Assign,
    Declare,
    DeclareArray,
    Evaluate,
    If,
    Return,
    Scope,
    Source,
    Statement,
)
from fusegl.ir.index import Atom, Index
from fusegl.ir.shape import Bounded
from fusegl.limits import Limits, Workaround

# GLSL's operators, the loosest first.
_LEVELS = ["?", "||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {operator: level for level, each in enumerate(_LEVELS, start=1) for operator in each.split()}
_PREFIX, _PRIMARY = len(_LEVELS) + 1, len(_LEVELS) + 2

_Text = tuple[str, int]  # with the precedence of its loosest operator

_NAME, _COMMENT = "\0", "\1"  # around a variable, and before a comment
_UNSAFE = re.compile(r"[^ -~]|\\")
_COMMENTS = re.compile(f"{_COMMENT}.*")


def plain(text: str) -> str:
    """The GLSL of what a printer has printed."""
    return text.replace(_NAME, "").replace(_COMMENT, "// ")


def anonymous(text: str) -> str:
    """Without comments and layout, and with numbers for the variables: kernels may differ only in those."""
    parts = _COMMENTS.sub("", text).split(_NAME)
    aliases = {name: f"v{number}" for number, name in enumerate(dict.fromkeys(parts[1::2]))}
    parts[1::2] = map(aliases.__getitem__, parts[1::2])
    return " ".join("".join(parts).split())


class Printer:
    """It notes the variables and functions that it prints, so that nobody has to read the text again.

    Its variables and comments are marked, for `plain` and `anonymous` to finish the text.
    """

    def __init__(self, limits: Limits, uniforms: dict[str, None]) -> None:
        self.uniforms = dict(uniforms)
        self.variables: set[str] = set()
        self.functions: dict[str, None] = {}
        self._is_es, self._is_opaque = limits.is_es, limits.needs(Workaround.OPAQUE)
        self._atoms: dict[Atom, str] = {}
        self._methods: dict[type, Callable[[Any], _Text]] = {
            int: lambda number: (str(number), _PRIMARY if number >= 0 else 0),
            Bounded: lambda extent: (str(extent), _PRIMARY),
            Literal: _literal,
            Index: self._index,
            Call: self._call,
            Operation: self._operation,
            Select: self._select,
            Element: self._element,
            Member: self._member,
            Formula: self._formula,
        }

    def name(self, variable: str) -> str:
        self.variables.add(variable)
        return f"{_NAME}{variable}{_NAME}"

    def uniform(self, name: str) -> str:
        """Declares an integer that the shader takes with each dispatch."""
        self.uniforms[name] = None
        return self.name(name)

    def comment(self, text: str) -> list[str]:
        """In printable ASCII with no backslash, which could join the next line to it."""
        return [_COMMENT + _UNSAFE.sub("?", text[:160])]

    def expression(self, expression: Expression, least: int = 0) -> str:
        """In brackets, if it binds more loosely than `least`."""
        if type(expression) is Variable:  # more than half of all
            return self.name(expression.name)
        text, precedence = self._methods[type(expression)](expression)
        return text if precedence >= least else f"({text})"

    def _call(self, call: Call) -> _Text:
        self.functions[call.function] = None
        return f"{call.function}({', '.join([self.expression(each) for each in call.operands])})", _PRIMARY

    def _operation(self, operation: Operation) -> _Text:
        operator, (first, *others) = operation
        if not others:
            return operator + self.expression(first, _PRIMARY), _PREFIX
        level = _PRECEDENCE[operator]
        parts = [self.expression(first, level), *[self.expression(each, level + 1) for each in others]]
        return f" {operator} ".join(parts), level

    def _select(self, select: Select) -> _Text:
        if self._is_es:  # for the reason in selects.py
            return self._call(Call("choose", select.operands))
        level = _PRECEDENCE["?"]
        condition, chosen, otherwise = (self.expression(each, level + 1) for each in select.operands)
        return f"{condition} ? {chosen} : {otherwise}", level

    def _element(self, element: Element) -> _Text:
        array, position = element.operands
        return f"{self.expression(array, _PRIMARY)}[{self.expression(position)}]", _PRIMARY

    def _member(self, member: Member) -> _Text:
        return f"{self.expression(member.operands[0], _PRIMARY)}.{member.name}", _PRIMARY

    def _formula(self, formula: Formula) -> _Text:
        template, functions = _numbered(formula.template, formula.suffix, self._is_es)
        self.functions |= functions
        operands = [self.expression(each, _PRIMARY) for each in formula.operands]
        return template.format(*operands), 0

    def _index(self, index: Index) -> _Text:
        if not index.terms:
            return str(index.constant), _PRIMARY if index.constant >= 0 else 0
        self.variables |= index.variables
        text = ""
        for atom, factor in index.terms:
            term = self._atom(atom) if abs(factor) == 1 else f"{abs(factor)} * {self._atom(atom)}"
            if text:
                text += f" + {term}" if factor > 0 else f" - {term}"
            else:
                text = term if factor > 0 else f"-{term}"
        if index.constant:
            text += f" + {index.constant}" if index.constant > 0 else f" - {-index.constant}"
        is_lone = not index.constant and len(index.terms) == 1 and index.terms[0][1] == 1
        return text, _PRIMARY if is_lone else _PRECEDENCE["+"]

    def _atom(self, atom: Atom) -> str:
        if atom not in self._atoms:
            self._atoms[atom] = self._new_atom(atom)
        return self._atoms[atom]

    def _new_atom(self, atom: Atom) -> str:
        if not atom.operands:
            return self.name(atom.text)
        if atom.op in ("min", "max"):
            return f"{atom.op}({', '.join(map(self.expression, atom.operands))})"
        dividend, divisor = self.expression(atom.operands[0], _PRIMARY), atom.operands[1].constant
        if divisor.bit_count() > 1:
            return f"({dividend} {atom.op} {divisor})"
        if atom.op == "/":
            return f"({dividend} >> {divisor.bit_length() - 1})"
        return f"({dividend} & {divisor - 1})"

    def lines(self, statements: Iterable[Statement]) -> Iterator[str]:
        for statement in statements:
            if isinstance(statement, Declare):
                yield self._declaration(*statement)
            elif isinstance(statement, Scope):
                yield self._loop_head(statement)
                yield from _indented(self.lines(statement.statements))
                yield "}"
            elif isinstance(statement, If):
                yield from self._if(statement)
            elif isinstance(statement, Source):
                yield ""
                yield from self.comment(statement.line.brief) if statement.line else ()
            else:
                yield self._simple(statement)

    def _declaration(self, glsl_type: str, variable: Variable, value: Expression) -> str:
        if self._is_opaque and glsl_type in precise.OPAQUE:
            value = Call(precise.OPAQUE[glsl_type], (value,))
        elif glsl_type in precise.OPAQUE:
            glsl_type = f"precise {glsl_type}"
        return f"{glsl_type} {self.name(variable.name)} = {self.expression(value)};"

    def _simple(self, statement: DeclareArray | Assign | Evaluate | Return) -> str:
        match statement:
            case DeclareArray(glsl_type, variable, length):
                return f"{glsl_type} {self.name(variable.name)}[{length}];"
            case Assign():
                return f"{self._assignment(statement)};"
            case Evaluate(call):
                return f"{self.expression(call)};"
            case Return(value):
                return f"return {self.expression(value)};"

    def _assignment(self, assign: Assign) -> str:
        target = self.expression(assign.target)
        if assign.operator in ("+=", "-=") and assign.value == 1:
            return target + 2 * assign.operator[0]
        return f"{target} {assign.operator} {self.expression(assign.value)}"

    def _loop_head(self, loop: Scope) -> str:
        start = f"int {self.name(loop.counter.name)} = 0" if loop.counter else ""
        advances = ", ".join(map(self._assignment, loop.advances))
        return f"for ({start}; {self.expression(loop.condition)}; {advances}) {{"

    def _if(self, statement: If) -> list[str]:
        head, lines = f"if ({self.expression(statement.condition)})", list(self.lines(statement.statements))
        return [f"{head} {lines[0]}"] if len(lines) == 1 else [f"{head} {{", *_indented(lines), "}"]


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"    {line}" if line else "" for line in lines)


@cache
def dialect_of(template: str, suffix: str, is_es: bool) -> tuple[str, dict[str, None]]:
    """A formula for one type, and the names in it, among which are the library's functions."""
    text = with_suffix(template, suffix)
    if is_es:
        text = selects.as_calls(text)
    return text, dict.fromkeys(identifiers(text))


@cache
def _numbered(template: str, suffix: str, is_es: bool) -> tuple[str, dict[str, None]]:
    text, functions = dialect_of(template, suffix, is_es)
    return text.format(a="{0}", b="{1}", c="{2}"), functions


@lru_cache(maxsize=4096)
def _literal(literal: Literal) -> _Text:
    glsl_type, value = literal
    if glsl_type == "bool":
        return str(bool(value)).lower(), _PRIMARY
    if glsl_type == "uint":
        is_mask = value >= 255 and (value + 1).bit_count() == 1
        return f"{value:#x}u" if is_mask else f"{value}u", _PRIMARY
    if glsl_type == "int":
        return ("int(0x80000000u)", _PRIMARY) if value == -(1 << 31) else _signed(str(abs(value)), value < 0)
    if glsl_type == "double":
        double = np.uint64(value).view(np.float64)
        return _signed(f"{float(abs(double))!r}lf", bool(double < 0))
    single = np.uint32(value).view(np.float32)
    return _signed(_shortest(abs(single)), bool(single < 0))


def _signed(digits: str, is_negative: bool) -> _Text:
    return (f"-{digits}", 0) if is_negative else (digits, _PRIMARY)


def _shortest(number: np.float32) -> str:
    """Digits that give these very bits, even to a compiler that reads them as a double first."""
    nine = f"{float(number):#.9g}".replace(".e", ".0e")
    short = np.format_float_positional(number, trim="0")
    return short if len(short) < len(nine) and np.float32(float(short)) == number else nine
