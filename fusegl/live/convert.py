"""Rewrites a function so that all that it does passes through `Hooks`.

`f(x)` becomes `hooks.call(f, x)()`. The hook sees the arguments, but has no frame on the stack while `f`
runs, so `super()`, `locals()` and a warning's `stacklevel` still work. Operators, subscripts and attributes
are calls too. An inner function stays as it is, since it may escape: it is converted when a hook calls it.
"""

import ast
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from fusegl.live import control, source
from fusegl.live.hooks import Hooks, Nesting
from fusegl.live.operators import FUNCTIONS, IN_PLACE
from fusegl.live.warning_filter import filtered

_MARK = "\0fusegl "  # starts a constant that stands for an object, as `compile` takes only literals
_SOURCES = ("range", "enumerate", "zip", "reversed")
_MOST_BLOCKS = 8  # Python allows twenty nested loops, `with` and `try` statements in all


class _Unconvertible(Exception):
    pass


def converted(function: FunctionType, hooks: Hooks) -> FunctionType | None:
    """It has the function's own globals and cells. None if its source can't be used."""
    code = _converted_code(function.__code__, function.__code__.co_filename, hooks)
    if code is None:
        return None
    result = FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    result.__kwdefaults__, result.__qualname__ = function.__kwdefaults__, function.__qualname__
    return result


@lru_cache(maxsize=4096)
def _converted_code(code: CodeType, filename: str, hooks: Hooks) -> CodeType | None:
    """Equal code may come from two files."""
    try:
        with filtered("ignore"):  # Python has warned of this source's syntax already
            if (definition := source.definition_of(code)) is None:
                return None
            converter = _Converter(hooks, definition.class_name)
            converter.convert(definition.node)
            new = source.compiled(definition, code)
    except (_Unconvertible, SyntaxError, RecursionError):
        return None
    return _linked(new, converter.objects, new.co_qualname, code.co_qualname)


def _linked(constant: Any, objects: list[Any], name: str, real_name: str) -> Any:
    """With the objects in place of their marks, and with the function's real name."""
    if type(constant) is str and constant.startswith(_MARK):
        return objects[int(constant.removeprefix(_MARK))]
    if type(constant) is tuple:
        return tuple(_linked(each, objects, name, real_name) for each in constant)
    if type(constant) is CodeType:
        constants = _linked(constant.co_consts, objects, name, real_name)
        return constant.replace(
            co_consts=constants, co_qualname=constant.co_qualname.replace(name, real_name, 1)
        )
    return constant


class _Converter(ast.NodeTransformer):
    def __init__(self, hooks: Hooks, class_name: str) -> None:
        self.objects: list[Any] = []
        self._hooks, self._class_name = hooks, class_name.lstrip("_")
        self._shared: dict[str, ast.AST] = {}  # the `global` or `nonlocal` statement for each of their names
        self._blocks = 0  # that have been put around the statement being converted

    def convert(self, function: Any) -> None:
        if isinstance(function, ast.Lambda):
            function.body = self.visit(function.body)
            return
        for node in control.own_nodes(function):
            if isinstance(node, ast.Global | ast.Nonlocal):
                self._shared |= dict.fromkeys(node.names, node)
        # They move to the top, as a loop's body is there twice.
        declarations = list(dict.fromkeys(self._shared.values()))
        if self._hooks.rolls:
            function.body = control.with_one_return(function.body)
        function.body = [*declarations, *self._block(function.body)]

    def visit(self, node: Any) -> Any:
        new = super().visit(node)
        for each in new if isinstance(new, list) else [new]:
            if not hasattr(each, "lineno"):
                ast.copy_location(each, node)
        return new

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        block = ast.Module(statements, [])
        self.generic_visit(block)
        return block.body

    def _object(self, value: Any) -> ast.expr:
        self.objects.append(value)
        return ast.Constant(f"{_MARK}{len(self.objects) - 1}")

    def _hook(self, name: str, *args: ast.expr) -> ast.Call:
        return _method(self._object(self._hooks), name, *args)

    def _call(self, function: Any, *args: ast.expr) -> ast.Call:
        return ast.Call(self._hook("call", self._object(function), *args), [], [])

    def _seen(self, value: Any) -> Any:
        return value if value is None or isinstance(value, ast.Constant) else self._hook("seen", value)

    def _tested(self, value: ast.expr) -> ast.expr:
        """Python asks for the truth of each operand of a condition's `and` or `or` only once."""
        if isinstance(value, ast.BoolOp):
            value.values[-1] = self._tested(value.values[-1])
            return value
        return self._hook("tested", value)

    def _unseen(self, what: str) -> ast.stmt:
        return ast.Expr(self._hook("unseen", ast.Constant(what)))

    # Calls and operators

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        hook = self._hook("call", node.func, *node.args)
        hook.keywords = node.keywords
        return ast.Call(hook, [], [])

    def visit_keyword(self, node: ast.keyword) -> ast.AST:
        self.generic_visit(node)
        if node.arg is None:
            node.value = self._hook("mapping", node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        return self._call(FUNCTIONS[type(node.op)], node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if self._hooks.rolls and isinstance(node.op, ast.Not):
            return self._condition(node)
        self.generic_visit(node)
        if isinstance(node.operand, ast.Constant):
            return node
        if isinstance(node.op, ast.Not):
            return ast.UnaryOp(node.op, self._tested(node.operand))
        return self._call(FUNCTIONS[type(node.op)], node.operand)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        (op, *others), right = node.ops, node.comparators[0]
        if others:
            return ast.Compare(self._seen(node.left), node.ops, list(map(self._seen, node.comparators)))
        if isinstance(op, ast.Is | ast.IsNot) and isinstance(right, ast.Constant):
            may_be_traced = self._hooks.rolls and type(right.value) is bool
            if not may_be_traced:
                return node
        return self._call(FUNCTIONS[type(op)], node.left, right)

    # Attributes and subscripts

    def _access(self, node: ast.Attribute | ast.Subscript) -> tuple[tuple[Any, Any, Any], ast.expr]:
        """The functions that get, set and delete it, and its name or key."""
        if isinstance(node, ast.Subscript):
            return (operator.getitem, operator.setitem, operator.delitem), node.slice
        name = node.attr
        if self._class_name and name.startswith("__") and not name.endswith("__"):
            name = f"_{self._class_name}{name}"
        return (getattr, setattr, delattr), ast.Constant(name)

    def visit_Attribute(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        (get, put, delete), key = self._access(node)
        if isinstance(node.ctx, ast.Load):
            return self._call(get, node.value, key)
        change = put if isinstance(node.ctx, ast.Store) else delete
        return ast.Subscript(self._hook("target", self._object(change), node.value), key, node.ctx)

    visit_Subscript = visit_Attribute

    # Assignments

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not isinstance(node.ctx, ast.Load):
            self._require_local(node.id)
        return node

    def _require_local(self, name: str | None) -> None:
        """Only an assignment shows the hooks what it binds to a global or nonlocal name."""
        if name in self._shared:
            raise _Unconvertible

    def _bound(self, target: ast.expr, value: ast.expr, is_alone: bool = True) -> tuple[Any, ast.expr]:
        """The target and the converted value of an assignment."""
        nesting = _nesting(target)
        if nesting is not None and is_alone:
            value = self._hook("unpacked", value, _literal(nesting))
        elif nesting is not None:  # the other targets must get the value itself
            value = self._seen(value)
        names = [each for each in _leaves(target) if isinstance(each, ast.Name) and each.id in self._shared]
        for name in names:
            reader = _lambda(ast.Name(name.id, ast.Load()))
            value = self._hook("stored", ast.Constant(name.id), reader, value)
        shared, self._shared = self._shared, {}
        target, self._shared = self.visit(target), shared
        return target, value

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = self.visit(node.value)
        for position, target in enumerate(node.targets):
            node.targets[position], node.value = self._bound(target, node.value, len(node.targets) == 1)
        return node

    def visit_AnnAssign(self, node: Any) -> ast.AST:
        if node.value is not None:
            node.target, node.value = self._bound(node.target, self.visit(node.value))
        return node

    visit_NamedExpr = visit_AnnAssign

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        function, target, value = IN_PLACE[type(node.op)], node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            target, value = self._bound(target, self._call(function, ast.Name(target.id, ast.Load()), value))
            return ast.Assign([target], value)
        self.generic_visit(target)
        (get, put, _), key = self._access(target)
        loaded = self._hook("loaded", self._object(get), target.value, key)
        return ast.Expr(_method(loaded, "update", self._object(put), self._object(function), value))

    def visit_Global(self, node: ast.stmt) -> ast.AST:
        return ast.Pass()

    visit_Nonlocal = visit_Global

    # Decisions

    def visit_Assert(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        node.test = self._tested(node.test)
        return node

    def visit_If(self, node: ast.If) -> ast.AST:
        """A hook may have both sides run, as the iterations of a loop."""
        sides = [*node.body, *node.orelse]
        may_run_both = self._hooks.rolls and control.runs_through(sides, ast.Break, ast.Continue)
        if not may_run_both or self._blocks >= _MOST_BLOCKS:
            return self.visit_Assert(node)
        reader, self._blocks = _reader(*sides), self._blocks + 1
        each = self._hook("sides", self._condition(node.test), reader)
        branch = ast.If(self._hook("side"), self._block(node.body), self._block(node.orelse))
        self._blocks -= 1
        return ast.For(ast.Tuple([], ast.Store()), each, [ast.copy_location(branch, node)], [])

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not self._hooks.rolls or not control.can_be_deferred(node.body, node.orelse):
            return self.visit_Assert(node)
        return self._chosen(self._condition(node.test), self.visit(node.body), self.visit(node.orelse))

    def _chosen(self, test: ast.expr, first: ast.expr, second: ast.expr) -> ast.expr:
        return self._hook("chosen", test, _lambda(first), _lambda(second))

    def _condition(self, test: ast.expr) -> ast.expr:
        """An expression that is a bool, or stands for one."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return self._chosen(self._condition(test.operand), _literal(False), _literal(True))
        if isinstance(test, ast.Compare):
            test = control.unchained(test)
        if not isinstance(test, ast.BoolOp):
            return self._hook("truth", self.visit(test))
        if not control.can_be_deferred(*test.values[1:]):
            return self._hook(
                "truth", ast.IfExp(self._tested(self.visit(test)), _literal(True), _literal(False))
            )
        *others, result = map(self._condition, test.values)
        for each in reversed(others):
            options = (result, _literal(False)) if isinstance(test.op, ast.And) else (_literal(True), result)
            result = self._chosen(each, *options)
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        node.values[:-1] = [self._tested(value) for value in node.values[:-1]]
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        """Its patterns stay as they are. The hook is shown the values and classes that they name."""
        patterns = [each for case in node.cases for each in ast.walk(case.pattern)]
        for each in patterns:
            self._require_local(getattr(each, "name", None) or getattr(each, "rest", None))
        names = [each.value for each in patterns if isinstance(each, ast.MatchValue)]
        names += [each.cls for each in patterns if isinstance(each, ast.MatchClass)]
        named = ast.List([self.visit(source.copied(name)) for name in names], ast.Load())
        any_length = ast.Constant(any(map(_fits_any_length, patterns)))
        node.subject = self._hook("matched", self.visit(node.subject), named, any_length)
        for case in node.cases:
            if case.guard:  # the next pattern may read what the guard has written
                case.guard = self._hook(
                    "matched", self.visit(case.guard), ast.List([], ast.Load()), any_length
                )
            case.body = self._block(case.body)
        return node

    # Loops

    def _if_watched(self, hooked: Any, plain: Any) -> Any:
        """An iteration may run without hooks, which would slow a loop over scalars thirty times."""
        is_watched = _method(self._object(self._hooks.new_loop()), "is_watched")
        if isinstance(hooked, list):
            return [ast.If(is_watched, hooked, plain)]
        return ast.IfExp(is_watched, hooked, plain)

    def _items(self, iterable: ast.expr, nesting: Nesting) -> ast.expr:
        return self._hook("items", iterable, _literal(nesting))

    def visit_For(self, node: ast.For) -> ast.AST:
        if self._hooks.rolls and control.runs_through(node.body, ast.Break):
            return self._rollable(node)
        plain, nesting = _plain(node.body), _nesting(node.target)
        self.generic_visit(node)
        node.iter, node.body = self._items(node.iter, nesting), self._if_watched(node.body, plain)
        return node

    def _rollable(self, node: ast.For) -> ast.AST:
        node.body = control.without_continue(node.body)
        reader, temporaries = _reader(node.target, *node.body), _literal(control.temporaries(node))
        nesting, site = _literal(_nesting(node.target)), self._object(object())
        iterable, node.iter = self._source(node.iter), _literal(None)
        self.generic_visit(node)
        node.iter = self._hook("iterations", iterable, nesting, site, reader, temporaries)
        return node

    def _source(self, node: Any) -> Any:
        """Nothing else can get hold of a `zip` that is made here, so a hook may give something else."""
        if not isinstance(node, ast.Call) or getattr(node.func, "id", None) not in _SOURCES:
            return self.visit(node)
        hook = self._hook("source", node.func, *map(self._source, node.args))
        hook.keywords = list(map(self.visit, node.keywords))
        return ast.copy_location(ast.Call(hook, [], []), node)

    def visit_While(self, node: ast.While) -> ast.AST:
        plain_test, plain = source.copied(node.test), _plain(node.body)
        self.generic_visit(node)
        node.test = self._if_watched(self._tested(node.test), plain_test)
        node.body = self._if_watched(node.body, plain)
        return node

    def _repeated(self, value: ast.expr, hook: Callable[[ast.expr], ast.expr] = lambda value: value) -> Any:
        """A part of a comprehension, which is evaluated for each item."""
        plain = source.copied(value)
        return self._if_watched(hook(self.visit(value)), plain)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.iter = self._items(self.visit(node.iter), _nesting(node.target))
        node.target = self.visit(node.target)
        node.ifs = [self._repeated(test, self._tested) for test in node.ifs]
        return node

    def visit_ListComp(self, node: Any) -> Any:
        node.generators = list(map(self.visit, node.generators))
        if isinstance(node.elt, ast.Starred):  # since Python 3.15
            node.elt = self.visit(node.elt)
        else:
            node.elt = self._repeated(node.elt)
        return node

    def visit_SetComp(self, node: ast.SetComp) -> ast.AST:
        if isinstance(node.elt, ast.Starred):
            raise _Unconvertible
        node.generators = list(map(self.visit, node.generators))
        node.elt = self._repeated(node.elt, self._seen)
        return node

    def visit_DictComp(self, node: ast.DictComp) -> ast.AST:
        if node.value is None:  # `{**each for ...}`, since Python 3.15
            raise _Unconvertible
        node.generators = list(map(self.visit, node.generators))
        node.key, node.value = self._repeated(node.key, self._seen), self._repeated(node.value)
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        return self._hook("generator", self.visit_ListComp(node))

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = self._items(node.value, None)
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.AST:
        return ast.YieldFrom(self._items(self.visit(node.value), None))

    # What hashes or formats a value

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        self.generic_visit(node)
        for position, key in enumerate(node.keys):
            if key is None:
                node.values[position] = self._hook("mapping", node.values[position])
        node.keys = list(map(self._seen, node.keys))
        return node

    def visit_Set(self, node: ast.Set) -> ast.AST:
        self.generic_visit(node)
        return ast.Set([ast.Starred(self._seen(ast.List(node.elts, ast.Load())), ast.Load())])

    def visit_FormattedValue(self, node: Any) -> ast.AST:
        self.generic_visit(node)
        node.value = self._seen(node.value)
        return node

    # Other statements

    def visit_withitem(self, node: ast.withitem) -> ast.AST:
        nesting = _literal(_nesting(node.optional_vars))
        self.generic_visit(node)
        node.context_expr = self._hook("context", node.context_expr, nesting)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        self._require_local(node.name)
        self.generic_visit(node)
        node.body.insert(0, ast.copy_location(ast.Expr(self._hook("caught")), node))
        return node

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.AST]:
        for alias in node.names:
            self._require_local(alias.asname or alias.name.partition(".")[0])
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.Import):
            imports = [(name, (), 0) for name in names]
        else:
            imports = [(node.module or "", tuple(names), node.level)]  # type: ignore[list-item]
        return [node, *(ast.Expr(self._hook("imported", *map(_literal, each))) for each in imports)]

    visit_ImportFrom = visit_Import

    def visit_Lambda(self, node: Any) -> Any:
        node.args.defaults = list(map(self.visit, node.args.defaults))
        node.args.kw_defaults = [default and self.visit(default) for default in node.args.kw_defaults]
        return node

    def visit_FunctionDef(self, node: Any) -> ast.AST:
        self._require_local(node.name)
        node.decorator_list = [self._hook("hooked", self.visit(each)) for each in node.decorator_list]
        return self.visit_Lambda(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> list[ast.AST]:
        return [self._unseen(f"the definition of the class {node.name}"), node]


def _fits_any_length(pattern: ast.AST) -> bool:
    parts = pattern.patterns if isinstance(pattern, ast.MatchSequence) else []
    return len(parts) == 1 and isinstance(parts[0], ast.MatchStar)


def _literal(value: Any) -> ast.Constant:
    return ast.Constant(value)


def _lambda(body: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), body)


def _reader(*nodes: ast.AST) -> ast.Lambda:
    """A function whose cells are the variables that these name. It is never called."""
    return _lambda(ast.Tuple([ast.Name(name, ast.Load()) for name in control.names(*nodes)], ast.Load()))


def _method(holder: ast.expr, name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(holder, name, ast.Load()), list(args), [])


def _plain(statements: list[ast.stmt]) -> list[ast.stmt]:
    """An unconverted copy, without the declarations that have moved to the top."""
    block = source.copied(ast.Module(statements, []))
    for node in list(control.own_nodes(block)):
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.__class__ = ast.Pass  # type: ignore[assignment]
    return block.body


def _nesting(target: ast.expr | None) -> Nesting:
    if isinstance(target, ast.Starred):
        return _nesting(target.value)
    return tuple(map(_nesting, target.elts)) if isinstance(target, ast.Tuple | ast.List) else None


def _leaves(target: ast.expr) -> Iterator[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        for each in target.elts:
            yield from _leaves(each)
    else:
        yield target.value if isinstance(target, ast.Starred) else target
