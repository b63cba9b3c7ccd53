"""A loop that runs inside the shader, with its carries in variables.

A long one takes several dispatches. Each may make `fuel` iterations; an invocation that runs out saves its
carries in the block `saved`, and the next dispatch goes on from there.
"""

import numpy as np

from fusegl.codegen.scalars import Scalars
from fusegl.codegen.ssa.body import Body
from fusegl.codegen.ssa.expressions import FALSE, Expression, Variable, element, infix, member
from fusegl.codegen.ssa.statements import Assign, Declare, If, Scope, Statement
from fusegl.codegen.tiles import TILE
from fusegl.ir.dtypes import INT32
from fusegl.ir.graph import Node
from fusegl.ir.index import Coords
from fusegl.ir.primitives import Loop

SAVED, PAUSED = Variable("saved"), Variable("paused")
_OWN = Variable("own")  # where this invocation's words start


class Saved:
    """The variables that an invocation keeps from one dispatch to the next."""

    def __init__(self, body: Body, scalars: Scalars) -> None:
        self.words = 0
        self._body, self._scalars = body, scalars
        self._stores: list[Statement] = []

    def keep(self, variable: Variable, dtype: np.dtype, when: Expression) -> None:
        words = [element(SAVED, infix(_OWN, "+", self.words + i)) for i in range(-(-dtype.itemsize // 4))]
        self.words += len(words)
        self._body.do(If(when, (Assign(variable, self._scalars.unpack(words, 0, dtype)),)), self._body.root)
        bits = self._scalars.pack(variable, dtype)
        halves = [member(bits, "x"), member(bits, "y")] if len(words) > 1 else [bits]
        self._stores += (Assign(word, half) for word, half in zip(words, halves, strict=True))

    def finish(self) -> None:
        number = infix(Variable(TILE), "-", self._body.uniform("first_tile"))
        statements = self._body.root.statements
        statements[:0] = Declare("int", _OWN, infix(number, "*", self.words)), Declare("bool", PAUSED, FALSE)
        statements.append(If(PAUSED, tuple(self._stores)))


class Iteration:
    def __init__(self, loop: Loop, body: Body, parent: Scope, scalars: Scalars, saved: Saved | None) -> None:
        self.scope = Scope(parent, depth=parent.depth + 1, trips=1 if saved else loop.trips or 1)
        self.carries: dict[tuple[Node, Coords], Variable] = {}
        self.is_open = True
        self._body, self._parent, self._scalars, self._saved = body, parent, scalars, saved
        self._done = body.declare("int", body.name("done"), 0, parent)
        if saved:
            saved.keep(self._done, INT32, infix(body.uniform("resumed"), "!=", 0))
        self.step = body.declare("int", body.name("step"), self._done, self.scope)

    def carry(self, node: Node, coords: Coords, first: Expression) -> Variable:
        """Its value in an iteration. That is a copy, as the carries change all at once."""
        body, glsl_type = self._body, self._scalars.glsl_type(node.dtype)
        variable = body.declare(glsl_type, body.name("carry"), first, self._parent)
        self.carries[node, coords] = variable
        if self._saved:
            self._saved.keep(variable, node.dtype, infix(self._done, ">", 0))
        return body.declare(glsl_type, body.name("old"), variable, self.scope)

    def close(self, nexts: dict[Variable, Expression], control: Expression, is_counted: bool) -> None:
        """`control` is the number of iterations, or the variable that says whether to go on."""
        body, scope, done = self._body, self.scope, self._done
        for variable, value in nexts.items():
            body.do(Assign(variable, value), scope)
        going = infix(done, "<", control) if is_counted else control
        scope.condition, scope.advances = going, (Assign(done, 1, "+=" if is_counted else "="),)
        if self._saved:
            fuel = body.uniform("fuel")
            scope.condition = infix(going, "&&", infix(fuel, ">", 0))
            scope.advances += (Assign(fuel, 1, "-="),)
        body.close(scope)
        if self._saved:
            body.do(Assign(PAUSED, infix(PAUSED, "||", going)), self._parent)
        self.is_open = False

    def final(self, node: Node, coords: Coords) -> Variable:
        glsl_type, name = self._scalars.glsl_type(node.dtype), self._body.name("final")
        return self._body.declare(glsl_type, name, self.carries[node, coords], self._parent)
