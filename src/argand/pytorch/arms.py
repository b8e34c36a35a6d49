"""Taking both arms of an `if` on a size at once, where they only pad, crop and count.

    if n % 4:                           becomes     x = F.pad(x, (0, (n + 3) // 4 * 4 - n))
        x = F.pad(x, (0, 4 - n % 4))

A network may have such a branch in every layer, and no file could hold a variant for each combination. Both
arms are worked out from the source, on stand-ins for the tensors. Once Python has left the statement, the
variables that they assign are set to the merged values, in the way that a debugger sets them.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import Any

import sympy
import torch
import torch.nn.functional as F
from torch import SymBool, SymInt, Tensor
from torch.overrides import TorchFunctionMode

from argand.pytorch import bytecode
from argand.pytorch.internals import statically_known_true
from argand.pytorch.sizes import expression, same
from argand.pytorch.statements import callee, following, running
from argand.pytorch.symbolic import PLAIN_FUNCTIONS

_PURE = {"pad", "size", "len", "min", "max", "abs", "int", "round", "ceil", "floor", "list", "tuple", "slice"}
"""The only functions that an arm may call, since both arms are run."""


class _Unmergeable(Exception):
    pass


def merge_arms(frame: FrameType, truth: SymBool, may_select: bool) -> bool:
    """Arrange for both arms of the `if` that is asking for this truth to be taken, if they can be.

    Without `may_select`, a merged size must have a form in plain arithmetic.
    """
    statement = _simple_branch(frame)
    if statement is None:
        return False
    test, condition = statement.test, truth
    while isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, condition = test.operand, torch.sym_not(condition)
    if not bytecode.is_jumping(frame) and not (bytecode.is_comparing(frame) and _is_whole(truth, test)):
        return False
    try:
        with _OnlyPadding():
            merged = _Arms(frame, may_select).fork(statement, condition, _scope(frame), ())
    except Exception:  # Whatever the stand-ins cannot do is left to a variant.
        return False
    lines, names = range(statement.lineno, (statement.end_lineno or 0) + 1), _assigned(statement) & {*merged}
    bytecode.assign_after(frame, lines, lambda: {name: _real(merged[name]) for name in names})
    return True


def first_arm_serves(frame: FrameType) -> bool:
    """Whether the `if` that is asking only spares a padding by nothing, and so may as well always pad.

    if right or bottom:
        return F.pad(x, (0, right, 0, bottom))
    return x
    """
    branch = running(frame)
    if not isinstance(branch, ast.If) or not (bytecode.is_jumping(frame) or bytecode.is_comparing(frame)):
        return False
    otherwise: Sequence[ast.stmt | None] = [*branch.orelse] or [following(frame, branch)]
    match branch.body, otherwise:
        case [ast.Return(padding)], [ast.Return(ast.Name(source))]:
            pass
        case [ast.Assign([ast.Name(source)], padding)], _ if not branch.orelse:
            pass
        case _:
            return False
    if any(callee(x) not in _PURE for x in ast.walk(branch) if isinstance(x, ast.Call)):
        return False
    scope = _scope(frame)
    try:
        with _OnlyPadding():
            padded = _Arms(frame, may_select=False).value(padding, scope)
        zeros = [0, *_zero_unless(branch.test, scope)]
        widths = (width for pair in padded.widths.values() for width in pair)
        return padded.base is scope[source].base and all(any(same(x, zero) for zero in zeros) for x in widths)
    except Exception:  # It is no padding, or the test is of another form.
        return False


def _zero_unless(test: ast.expr, scope: Mapping[str, Any]) -> list[Any]:
    """The numbers that are all zero where a test fails."""
    match test:
        case ast.BoolOp(ast.Or(), terms):
            return [number for term in terms for number in _zero_unless(term, scope)]
        case ast.Name(name) | ast.Compare(ast.Name(name), [ast.NotEq()], [ast.Constant(0)]):
            return [scope[name]]
        case ast.Compare(ast.Name(name), [ast.Gt()], [ast.Constant(0)]):
            return [scope[name]] if statically_known_true(scope[name] >= 0) else []
    raise _Unmergeable


def _scope(frame: FrameType) -> dict[str, Any]:
    return {name: _Padded(x) if isinstance(x, Tensor) else x for name, x in frame.f_locals.items()}


def _is_whole(truth: SymBool, comparison: ast.expr) -> bool:
    """Whether a truth is surely a comparison's own. One of two shapes asks whether each size is equal."""
    if not isinstance(comparison, ast.Compare):
        return False
    return not isinstance(expression(truth), sympy.Eq) or any(
        isinstance(side, ast.Constant) or isinstance(getattr(side, "op", None), ast.Mod | ast.FloorDiv)
        for side in (comparison.left, *comparison.comparators)
    )


def _simple_branch(frame: FrameType) -> ast.If | None:
    statement, code = running(frame), frame.f_code
    if not statement or not _is_alone(statement, frame):
        return None
    if not isinstance(branch := _as_if(statement), ast.If):
        return None
    arms = [node for step in (*branch.body, *branch.orelse) for node in ast.walk(step)]
    is_simple = (
        not any(map(_asks_by_itself, ast.walk(branch.test)))
        and all(
            isinstance(x, ast.Assign | ast.AugAssign | ast.If | ast.Pass)
            for x in arms
            if isinstance(x, ast.stmt)
        )
        and all(callee(node) in _PURE for node in arms if isinstance(node, ast.Call))
        and _assigned(branch) <= {*code.co_varnames, *code.co_cellvars}
    )
    return branch if is_simple else None


def _as_if(statement: ast.stmt) -> ast.stmt:
    """An assignment of a conditional expression, as the `if` that does the same."""
    if not isinstance(statement, ast.Assign) or not isinstance(choice := statement.value, ast.IfExp):
        return statement
    arms = (
        [ast.copy_location(ast.Assign(statement.targets, x), statement)] for x in (choice.body, choice.orelse)
    )
    return ast.copy_location(ast.If(choice.test, *arms), statement)  # type: ignore[arg-type]


def _asks_by_itself(node: ast.AST) -> bool:
    is_chain = isinstance(node, ast.Compare) and len(node.ops) > 1
    return is_chain or isinstance(node, ast.BoolOp | ast.IfExp | ast.comprehension)


def _is_alone(statement: ast.stmt, frame: FrameType) -> bool:
    """Whether it has its lines to itself, so that Python tells when it is left."""
    first, last = (
        linecache.getline(frame.f_code.co_filename, at or 0)
        for at in (statement.lineno, statement.end_lineno)
    )
    return not first[: statement.col_offset].strip() and ";" not in last[statement.end_col_offset :]


def _assigned(statement: ast.stmt) -> set[str]:
    """The variables that it assigns, or whose items it assigns. An attribute gives an empty name."""
    targets = (x for x in ast.walk(statement) if isinstance(getattr(x, "ctx", None), ast.Store))
    roots = (x.value if isinstance(x, ast.Subscript) else x for x in targets if not isinstance(x, ast.Tuple))
    return {getattr(root, "id", "") for root in roots}


def _real(value: Any) -> Any:
    if not isinstance(value, _Padded):
        return value
    widths = [width for axis in reversed(range(value.ndim)) for width in value.widths.get(axis, (0, 0))]
    while widths and same(widths[-2], 0) and same(widths[-1], 0):
        del widths[-2:]
    if value.fill and value.fill[0] != "constant":
        widths += [0] * (2 * value.rank - len(widths))
    return F.pad(value.base, widths, *(value.fill or ())) if widths else value.base


@dataclass(frozen=True)
class _Padded:
    """A tensor that has been padded or cropped, and can be asked for nothing but its shape."""

    base: Tensor
    widths: Mapping[int, tuple[Any, Any]] = field(default_factory=dict)
    """What is added before and after on each axis that changes."""
    fill: tuple[str, Any] | None = None
    """The mode and the value, if it is padded."""
    rank: int = 0
    """How many axes the padding named, which a mode other than `constant` needs."""
    known: Sequence[sympy.Basic] = ()
    """What is at least 0 in the arm at hand."""

    @property
    def ndim(self) -> int:
        return self.base.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(size + sum(self.widths.get(axis, ())) for axis, size in enumerate(self.base.shape))

    def size(self, axis: int | None = None) -> Any:
        return self.shape if axis is None else self.shape[axis]

    def padded(self, pad: Sequence[Any], mode: str = "constant", value: Any = None) -> _Padded:
        if self.widths:
            raise _Unmergeable
        widths = dict(zip(reversed(range(self.ndim)), zip(pad[::2], pad[1::2])))
        return replace(self, widths=widths, fill=(mode, value or None), rank=len(widths))

    def __getitem__(self, key: Any) -> _Padded:
        spans = list(key) if isinstance(key, tuple) else [key]
        at = next((at for at, span in enumerate(spans) if span is ...), len(spans))
        spans[at : at + 1] = [slice(None)] * (self.ndim - len(spans) + (at < len(spans)))
        if self.widths or any(not isinstance(span, slice) or span.step is not None for span in spans):
            raise _Unmergeable
        widths = {}
        for axis, (span, size) in enumerate(zip(spans, self.shape)):
            start, stop = self._place(span.start, 0, size), self._place(span.stop, size, size)
            widths[axis] = (
                -start,
                (stop if self._is_natural(stop - start) else torch.sym_max(stop, start)) - size,
            )
        return replace(self, widths=widths)

    def _place(self, bound: Any, default: Any, size: Any) -> Any:
        if bound is None:
            return default
        if self._is_natural(bound):
            return bound if self._is_natural(size - bound) else torch.sym_min(bound, size)
        if self._is_natural(-bound - 1):
            return size + bound if self._is_natural(size + bound) else torch.sym_max(size + bound, 0)
        raise _Unmergeable

    def _is_natural(self, number: Any) -> bool:
        margins = (sympy.expand(expression(number) - known) for known in self.known)
        return statically_known_true(number >= 0) or any(x.is_Integer and x >= 0 for x in margins)


class _OnlyPadding(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is F.pad and isinstance(args[0], _Padded):
            return _Padded.padded(*args, **(kwargs or {}))
        return function(*args, **(kwargs or {}))


class _Arms:
    def __init__(self, frame: FrameType, may_select: bool) -> None:
        self._file, self._may_select = frame.f_code.co_filename, may_select
        self._globals = {"int": PLAIN_FUNCTIONS["int"], "len": _length, **frame.f_globals}

    def value(self, node: Any, scope: dict[str, Any]) -> Any:
        return eval(compile(ast.Expression(node), self._file, "eval"), self._globals, scope)

    def fork(
        self, branch: ast.If, condition: SymBool, scope: dict[str, Any], known: Sequence[Any]
    ) -> dict[str, Any]:
        """The variables after an `if`. One that only one arm makes keeps that arm's value."""
        term = expression(condition)
        first, second = (
            self._run(arm, scope, [*known, *_margins(fact)])
            for arm, fact in ((branch.body, term), (branch.orelse, sympy.Not(term)))
        )
        both = _assigned(branch) & first.keys() & second.keys()
        return first | second | {name: self._either(condition, first[name], second[name]) for name in both}

    def _run(self, steps: Sequence[ast.stmt], scope: dict[str, Any], known: Sequence[Any]) -> dict[str, Any]:
        scope = {
            name: replace(x, known=known) if isinstance(x, _Padded) else list(x) if type(x) is list else x
            for name, x in scope.items()
        }
        for step in map(_as_if, steps):
            if isinstance(step, ast.If):
                test = self.value(step.test, scope)
                test = test != 0 if isinstance(test, SymInt) else test
                if isinstance(test, SymBool) and expression(test).free_symbols:
                    scope = self.fork(step, test, scope, known)
                else:
                    scope = self._run(step.body if test else step.orelse, scope, known)
            elif any(type(scope.get(x.value.id)) is not list for x in _item_targets(step)):  # type: ignore[attr-defined]
                raise _Unmergeable
            else:
                exec(compile(ast.Module([step], []), self._file, "exec"), self._globals, scope)
        return scope

    def _either(self, condition: SymBool, first: Any, second: Any) -> Any:
        if first is second:
            return first
        if type(first) is type(second) and type(first) in (list, tuple) and len(first) == len(second):
            return type(first)(self._either(condition, *pair) for pair in zip(first, second))
        if {type(first), type(second)} <= {int, SymInt}:
            return self._number(condition, first, second)
        if isinstance(first, _Padded) and isinstance(second, _Padded) and first.base is second.base:
            fills = {x.fill or ("constant", None) for x in (first, second) if x.widths}
            if len({mode for mode, _ in fills}) > 1 or (first.fill and second.fill and len(fills) > 1):
                raise _Unmergeable
            widths = {
                axis: self._either(condition, first.widths.get(axis, (0, 0)), second.widths.get(axis, (0, 0)))
                for axis in {*first.widths, *second.widths}
            }
            return _Padded(first.base, widths, first.fill or second.fill, max(first.rank, second.rank))
        raise _Unmergeable

    def _number(self, condition: SymBool, first: Any, second: Any) -> Any:
        term, gap = expression(condition), sympy.expand(expression(first) - expression(second))
        if isinstance(term, sympy.Eq):
            term, gap, first, second = sympy.Not(term), -gap, second, first
        if gap == 0 or (isinstance(term, sympy.Ne) and sympy.expand(term.lhs - term.rhs) in (gap, -gap)):
            return first
        for margin in _margins(term):
            for sign, pick in ((1, torch.sym_max), (-1, torch.sym_min)):
                if sympy.expand(sign * gap - margin) in (0, 1):
                    return pick(first, second)
        if (shortfall := _shortfall(term, gap, condition)) is not None:
            return second + shortfall
        if not self._may_select:
            raise _Unmergeable
        taken = torch.sym_ite(condition, 1, 0)
        return second + (first - second) * (taken if term == expression(condition) else 1 - taken)


def _length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, _Padded) else len(value)


def _item_targets(step: ast.stmt) -> list[ast.Subscript]:
    return [x for x in ast.walk(step) if isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store)]


def _margins(condition: Any) -> list[sympy.Basic]:
    """For an inequality of whole numbers, what is at least 0 exactly where it holds."""
    if not hasattr(condition, "gts") or not (margin := condition.gts - condition.lts).is_integer:
        return []
    return [margin - int(condition.rel_op in ("<", ">"))]


def _shortfall(term: Any, gap: Any, condition: SymBool) -> Any:
    """If the condition is `n % k != 0` and the gap `k - n % k`: what `n` lacks of a multiple of `k`."""
    rests = [x for x in gap.args if type(-x).__name__ in ("Mod", "PythonMod")]
    if not rests or not (k := (-rests[0]).args[1]).is_Integer or gap != k + rests[0] or k < 1:
        return None
    rest = -rests[0]
    if term != sympy.Ne(rest, 0) and _margins(term) != [rest - 1]:
        return None
    n = condition.node.shape_env.create_symintnode(rest.args[0], hint=None)
    return (n + int(k) - 1) // int(k) * int(k) - n
