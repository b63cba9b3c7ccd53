"""Builds a shader's body.

Equal expressions are computed once, and each in the outermost loop that has all its variables, which
hoists whatever doesn't vary. A value waits until a statement needs it: llvmpipe keeps the order that it
is given, and all that is computed early has to be put aside in memory.
"""

from collections.abc import Iterable

from fusegl.codegen.ssa.expressions import Expression, Variable, infix, variables_in
from fusegl.codegen.ssa.statements import Assign, Declare, Scope, Statement, operands_of
from fusegl.ir.index import Index
from fusegl.ir.line import Line
from fusegl.limits import Limits

_UNROLLABLE = 32  # iterations of a loop that a driver may unroll


# A value that no statement has needed yet: its number, its statement, the names in that, and where it goes.
_Waiting = tuple[int, Declare, list[str], Scope, Line | None]


class Body:
    def __init__(self, limits: Limits, uniforms: dict[str, None]) -> None:
        self.limits, self.root = limits, Scope()
        self.uniforms = uniforms  # the integers that the shader takes with each dispatch, in order
        self.line: Line | None = None  # of the user's source, for the statements that follow
        self._values: dict[Expression, Variable] = {}
        self._definitions: dict[Expression, Expression] = {}  # the same, the other way round
        self._scopes: dict[str, Scope] = {}  # of the names that live inside a loop
        self._counts: dict[str, int] = {}
        self._waiting: dict[str, _Waiting] = {}
        self._fetches: list[Variable] = []

    def uniform(self, name: str) -> Variable:
        self.uniforms[name] = None
        return Variable(name)

    def name(self, hint: str, scope: Scope | None = None) -> str:
        count = self._counts.get(hint, 0)
        name, self._counts[hint] = f"{hint}_{count}", count + 1
        if scope and scope.parent:
            self._scopes[name] = scope
        return name

    def scope_of(self, names: Iterable[str]) -> Scope:
        innermost = self.root
        for name in names:
            if (scope := self._scopes.get(name)) and scope.depth > innermost.depth:
                innermost = scope
        return innermost

    def assign(self, glsl_type: str, hint: str, expression: Expression) -> Variable:
        """A variable that holds `expression`."""
        if isinstance(expression, Variable):
            return expression
        if isinstance(expression, Index) and expression.only_variable:
            return Variable(expression.only_variable)
        if not (variable := self._values.get(expression)):
            uses = variables_in(expression)
            scope = self.scope_of(uses) if self._scopes else self.root
            variable = self._values[expression] = Variable(self.name(hint, scope))
            self._definitions[variable] = expression
            statement = Declare(glsl_type, variable, expression)
            self._waiting[variable.name] = len(self._values), statement, uses, scope, self.line
        return variable

    def definition(self, value: Expression) -> Expression | None:
        """What `assign` has given this variable."""
        return self._definitions.get(value)

    def fetch(self, glsl_type: str, hint: str, expression: Expression) -> Variable:
        """As `assign`, for an expression that reads a buffer."""
        self._fetches.append(self.assign(glsl_type, hint, expression))
        return self._fetches[-1]

    def finish_fetches(self) -> None:
        """No fetch may wait until after a store, which could change what it reads."""
        self.require(*self._fetches)
        self._fetches = []

    def declare(
        self, glsl_type: str, name: str, expression: Expression, scope: Scope | None = None
    ) -> Variable:
        """A variable that gets its value now."""
        scope = scope or self.scope_of(variables_in(expression))
        if scope.parent:
            self._scopes[name] = scope
        self.do(Declare(glsl_type, Variable(name), expression), scope)
        return Variable(name)

    def do(self, statement: Statement, scope: Scope | None = None) -> None:
        uses = variables_in(*operands_of(statement))
        self._compute(uses)
        (scope or self.scope_of(uses)).add(statement, self.line)

    def require(self, *expressions: Expression) -> None:
        """Computes their operands now."""
        self._compute(variables_in(*expressions))

    def _compute(self, names: list[str]) -> None:
        """In the order of their making, op by op, which gives the processor several chains to overlap."""
        due, pending = [], [*names]
        while pending:
            if waiting := self._waiting.pop(pending.pop(), None):
                due.append(waiting)
                _, _, uses, _, _ = waiting
                pending += uses
        for _, statement, _, scope, line in sorted(due):
            scope.add(statement, line)

    def open(self, parent: Scope, trips: int) -> tuple[Scope, str]:
        """A loop and its counter. It joins `parent` when closed, after all that was hoisted from it."""
        scope = Scope(parent, depth=parent.depth + 1, trips=trips)
        scope.counter = counter = Variable(self.name("step", scope))
        scope.condition, scope.advances = infix(counter, "<", trips), (Assign(counter, 1, "+="),)
        if trips > _UNROLLABLE and not self.limits.software:
            # nouveau's optimiser may never finish with a long loop whose count it knows.
            self.hide_count(scope)
        return scope, counter.name

    def hide_count(self, scope: Scope) -> None:
        """So that the driver can't unroll a loop from `open`."""
        assert scope.counter
        scope.condition = infix(scope.counter, "<", infix(scope.trips, "+", self.uniform("nothing")))

    def close(self, scope: Scope) -> None:
        assert scope.parent
        self.require(scope.condition)
        scope.parent.statements.append(scope)
