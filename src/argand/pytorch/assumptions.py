"""Answering what the module and PyTorch ask about sizes, and keeping what the answers assume.

PyTorch settles a question such as `n > 20` by the example. Every question passes through here, so that each
answer is either left general, known not to matter, or kept for the file to check when it runs.
"""

from __future__ import annotations

import sys
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any
from unittest import mock

import sympy
import torch
from torch import SymBool, SymInt, Tensor

from argand.pytorch import dynamic, places, statements
from argand.pytorch.arms import first_arm_serves, merge_arms
from argand.pytorch.dynamic import Axis
from argand.pytorch.internals import Mod, PythonPrinter
from argand.pytorch.loops.indices import Indices
from argand.pytorch.nearby import Nearby
from argand.pytorch.places import Place
from argand.pytorch.sizes import expression, fixed, own_symbol, relabel
from argand.pytorch.values import Origin, Values
from argand.types.errors import InvalidArgument, Unsupported

_LAYOUT = ("contiguous", "stride", "non_overlapping", "physical_perm", "channels_last", "storage_aliasing")
"""Parts of the names of PyTorch's functions that work out how a tensor lies in memory."""

_COMPARISONS = {"__eq__": sympy.Eq, "__gt__": sympy.Gt, "__ge__": sympy.Ge}
_COMPARISONS |= {"__ne__": sympy.Ne, "__le__": sympy.Le, "__lt__": sympy.Lt}
_OPPOSITES = dict(zip(_COMPARISONS.values(), (sympy.Ne, sympy.Le, sympy.Lt, sympy.Eq, sympy.Gt, sympy.Ge)))

_LONGEST_CONDITION = 200

_GUESS = 8
"""For a number that depends on data, if its value on the example cannot be worked out."""


@dataclass(frozen=True)
class Assumption:
    condition: sympy.Basic
    place: Place | None
    is_modules: bool
    """Whether the module's own code asked, and not one of PyTorch's operators."""
    is_branch: bool
    """Whether the module does something else where it fails, and does not merely refuse."""


def branches_on_data() -> Unsupported:
    return Unsupported(
        f"the module branches on the values in a tensor that depends on its input."
        f"{places.quoted(places.current())}\n"
        "A file would hold only one side. Use torch.where, torch.cond or torch.while_loop"
    )


class Assumptions:
    """It takes over two methods of one capture's `ShapeEnv`."""

    def __init__(
        self,
        environment: Any,
        values: Values,
        axes: Sequence[Axis],
        inputs: Mapping[str, Tensor],
        examples: Mapping[str, Tensor],
    ) -> None:
        self._environment, self._values, self._sizes = environment, values, dynamic.sizes(axes, inputs)
        self._evaluate, self._defer = environment.evaluate_expr, environment.guard_or_defer_runtime_assert
        vars(environment).update(evaluate_expr=self._answer, guard_or_defer_runtime_assert=self._require)
        self.symbols = {
            axis: own_symbol(size) if isinstance(size, SymInt) else sympy.Symbol(f"fixed{at}", integer=True)
            for at, (axis, size) in enumerate(self._sizes.items())
        }
        self.nearby = Nearby(self.symbols, dynamic.sizes(axes, examples))
        self.indices = Indices(environment, self)
        self.made: dict[sympy.Basic, Assumption] = {}
        self.fixed: dict[Axis, Assumption] = {}
        """The axes that have only one size left, each with the assumption that did it."""
        self.before_fixing: Callable[[], None] = lambda: None
        """Called when the module asks for a symbolic number as a plain one."""
        self._births: dict[sympy.Basic, Place | None] = {}
        self._is_modules = False
        self._place: Place | None = None
        self._take_declarations()

    def _take_declarations(self) -> None:
        """Assume what `dynamic_shapes` says. That one name has one size is in the file's types already."""
        roots: dict[str, tuple[Axis, Any]] = {}
        for axis in sorted(self._sizes, key=lambda axis: (axis.scale, abs(axis.offset))):
            size, symbol = self._sizes[axis], self.symbols[axis]
            if not isinstance(size, SymInt):  # PyTorch traces a size of 0 or 1 as it is.
                self._note(sympy.Eq(symbol, size), is_branch=True)
                continue
            if axis.root:
                first, root = roots.setdefault(axis.root, (axis, (size - axis.offset) // axis.scale))
                checked = dict(self.made)
                torch._check(size == axis.scale * root + axis.offset)
                if first != axis and (first.scale, first.offset) == (axis.scale, axis.offset):
                    self.made = checked
                    continue
            if axis.least:
                self._note(sympy.Ge(symbol, axis.least))
            if axis.most:
                self._note(sympy.Le(symbol, axis.most))

    @contextmanager
    def asked_by(self, *, module: bool, place: Place | None = None) -> Iterator[None]:
        """Say who asks from now on: the module's own code, or PyTorch on behalf of one of its lines."""
        outer, known = (self._is_modules, self._place), len(self._environment.var_to_range)
        self._is_modules, self._place = module, place
        try:
            yield
        finally:
            self._is_modules, self._place = outer
            for symbol in islice(self._environment.var_to_range, known, None):
                self._births.setdefault(symbol, place)

    def require_free(self, by_branches_too: bool = False) -> None:
        """Raise if an axis has become fixed. After a branch, the other side may still leave it free."""
        for axis, cause in self.fixed.items():
            if axis.required and (by_branches_too or not cause.is_branch):
                raise InvalidArgument(
                    f"{axis} cannot be dynamic: the module fixes it at {fixed(self._sizes[axis])}."
                    f"{places.quoted(cause.place)}\nChange the module, or take the axis out of dynamic_shapes"
                )

    def branches_hold(self, sizes: Mapping[Axis, int]) -> bool:
        """Whether the module takes the same way at these sizes, as far as they tell."""
        branches = (each.condition for each in self.made.values() if each.is_branch)
        return all(self.nearby.holds(condition, sizes) is not False for condition in branches)

    def worded(self, condition: sympy.Basic) -> str:
        """As Python, in the user's names."""
        names = {x: f"<number from {at.brief}>" for x, at in self._births.items() if at}
        for axis, symbol in self.symbols.items():
            is_named = axis.root and (axis.scale, axis.offset) == (1, 0)
            names[symbol] = str(axis.root) if is_named else f"{axis.path}.shape[{axis.index}]"
        text = relabel(PythonPrinter().doprint(condition), {str(x): name for x, name in names.items()})
        return textwrap.shorten(text, _LONGEST_CONDITION, placeholder=" ...")

    @contextmanager
    def hearing_comparisons(self) -> Iterator[None]:
        """Hear the module compare sizes, before SymPy or the example has settled anything."""

        def compare(name: str, relation: Any) -> Callable[..., Any]:
            original = getattr(SymInt, name)

            def method(size: SymInt, other: Any) -> Any:
                result = original(size, other)
                if self._is_modules and type(other) is int and other in (0, 1):
                    self._note_if_folded(relation, expression(size), other, expression(result))
                return result

            return method

        def decide(truth: SymBool) -> bool:
            return plain_decide(truth) if (answer := self._for_both_arms(truth)) is None else answer

        plain_decide = SymBool.__bool__
        methods: dict[str, Any] = {name: compare(name, relation) for name, relation in _COMPARISONS.items()}
        with mock.patch.multiple(SymInt, **methods), mock.patch.object(SymBool, "__bool__", decide):
            yield

    def _note_if_folded(self, relation: Any, size: sympy.Basic, other: int, result: sympy.Basic) -> None:
        """SymPy takes every size to be positive, and so `n == 0` never becomes a question."""
        if size.free_symbols and not result.free_symbols and self.nearby.settles(size):
            kind = relation if result else _OPPOSITES[relation]
            condition = kind(size, other, evaluate=False)
            if not self.nearby.holds_when_small(condition) and not statements.is_asserting():
                self._note(condition, is_branch=True)

    def _for_both_arms(self, truth: SymBool) -> bool | None:
        """An answer that assumes nothing, if one graph can serve both sides of the branch that asks."""
        term = expression(truth)
        if not self._is_modules or not term.free_symbols or not (frame := places.users_frame()):
            return None
        if any(symbol in self.indices for symbol in term.free_symbols):
            return None
        condition = term if (answer := bool(self.on_example(term))) else sympy.Not(term)
        if self._is_certain(condition):
            return None
        is_near = not self.nearby.settles(term) or self.nearby.breaking(condition) is not None
        with self.asked_by(module=False, place=places.of_frame(frame)):
            if merge_arms(frame, truth, may_select=is_near):
                return answer
            return True if first_arm_serves(frame) else None

    def note_rank(self, size: SymInt) -> None:
        """For `squeeze`, whose result has an axis the fewer where a size is 1."""
        term = expression(size)
        if self.indices.answer(sympy.Eq(term, 1), is_needed=True) is not None:
            return
        condition = sympy.Eq(term, 1) if self.on_example(term) == 1 else sympy.Ne(term, 1)
        if not self._is_certain(condition):
            self._note(condition, is_branch=self.nearby.settles(condition))

    def _note(self, condition: sympy.Basic, is_branch: bool = False) -> None:
        if condition.free_symbols and not condition.free_symbols & self._being_made:
            place = places.current() if self._is_modules else self._place
            self.made.setdefault(
                condition, Assumption(condition, place, self._is_modules or is_branch, is_branch)
            )
            for axis in (axis for axis, size in self._sizes.items() if fixed(size) is not None):
                self.fixed.setdefault(axis, self.made[condition])

    def on_example(self, term: sympy.Basic) -> Any:
        examples = {symbol: self._values.of_symbol(symbol).example for symbol in term.free_symbols}
        return term.xreplace(
            {symbol: sympy.sympify(_GUESS if value is None else value) for symbol, value in examples.items()}
        )

    def origin(self, term: sympy.Basic) -> Origin:
        return max((self._values.of_symbol(x).origin for x in term.free_symbols), default=Origin.CONSTANTS)

    @property
    def _being_made(self) -> set[sympy.Basic]:
        """New symbols. What the operator that makes them says of them is fact."""
        return set(self._environment.pending_fresh_unbacked_symbols)

    def _answer(
        self,
        term: Any,
        hint: Any = None,
        fx_node: Any = None,
        size_oblivious: bool = False,
        fallback_value: bool | None = None,
        **options: Any,
    ) -> Any:
        """As `ShapeEnv.evaluate_expr`. With a fallback, the asker has a way that suits both answers."""
        if (answer := self.indices.answer(term, is_needed=fallback_value is None)) is not None:
            return answer
        frames = (frame for frame, _ in islice(traceback.walk_stack(sys._getframe()), 12))
        askers = [x.f_code.co_name for x in frames if x.f_globals.get("__name__", "").startswith("torch.")]
        is_optional = hint is None and fallback_value is not None and not self._is_sign_of_bound(term, askers)
        if is_optional or not term.free_symbols:
            return self._evaluate(term, hint, fx_node, size_oblivious, fallback_value, **options)
        answer = self.on_example(term) if hint is None else sympy.sympify(hint)
        is_truth = answer is sympy.true or answer is sympy.false
        condition = (term if answer else sympy.Not(term)) if is_truth else sympy.Eq(term, answer)
        if self._is_modules:
            return self._answer_module(condition, answer, is_truth)
        if is_truth and _is_immaterial(condition, askers):
            return answer
        if fallback_value is not None and "slice_forward" in askers and self._is_unsteady(condition):
            if not (_is_sign(term) and "_compute_slice_index" in askers):
                # The slice's length is then written with `min` and `max`.
                return sympy.sympify(fallback_value)
            self._note(condition, is_branch=True)
        self._require(condition)
        return answer

    def _answer_module(self, condition: sympy.Basic, answer: Any, is_truth: bool) -> Any:
        if not is_truth:
            self.before_fixing()
        is_assertion = statements.is_asserting()
        if self.origin(condition) is Origin.DATA and not self._is_known(condition):
            if is_assertion:
                return answer
            raise branches_on_data() if is_truth else _needs_a_number()
        if not is_assertion and not self._is_certain(condition):
            self._note(condition, is_branch=is_truth)
        self._require(condition)
        return answer

    def assume(self, condition: sympy.Basic) -> None:
        """Take what holds in the example to hold always."""
        self._answer(condition)

    def insist_on_one(self, count: sympy.Basic) -> None:
        """Have the file refuse a count of 0, which PyTorch has ruled out unasked."""
        self._note(sympy.Ge(count, 1, evaluate=False))

    def steady_answer(self, condition: sympy.Basic) -> Any:
        """Its truth, if that is the same at all the sizes near the example's. Otherwise `None`."""
        if not condition.free_symbols or not self.nearby.settles(condition):
            return self._environment._maybe_evaluate_static(condition)
        answer = self.on_example(condition)
        return None if self._is_unsteady(condition if answer else sympy.Not(condition)) else answer

    def _is_sign_of_bound(self, term: Any, askers: Sequence[str]) -> bool:
        """For a slice by a tensor made of sizes. With its sign assumed, its length has a formula."""
        is_sign = isinstance(term, sympy.Ge) and _is_sign(term) and term.lhs.is_Symbol
        return is_sign and "_compute_slice_index" in askers and self.origin(term) is not Origin.DATA

    def _is_known(self, condition: sympy.Basic) -> bool:
        return self._environment._maybe_evaluate_static(condition) is sympy.true

    def _is_certain(self, condition: sympy.Basic) -> bool:
        """Whether it follows from what is checked. PyTorch also takes it that no axis has size 0 or 1."""
        is_known = self._is_known(condition)
        return is_known and (not self.nearby.settles(condition) or self.nearby.holds_when_small(condition))

    def _is_unsteady(self, condition: sympy.Basic) -> bool:
        """Whether it fails at sizes near the example's, and no check rules those out."""
        return not self._is_known(condition) and self.nearby.breaking(condition) is not None

    def _require(self, condition: Any, message: str = "", fx_node: Any = None) -> Any:
        """As `ShapeEnv.guard_or_defer_runtime_assert`. PyTorch learns it, and it is kept if it is news."""
        if (answer := self.indices.answer(condition, is_needed=True)) is not None:
            return bool(answer)
        environment = self._environment
        before = len(environment.guards), environment.num_deferred_runtime_asserts
        vars(environment).update(evaluate_expr=self._evaluate)
        try:
            holds = self._defer(condition, message, fx_node)
        finally:
            vars(environment).update(evaluate_expr=self._answer)
        if holds and before != (len(environment.guards), environment.num_deferred_runtime_asserts):
            self._note(condition)
        return holds


def _is_sign(term: Any) -> bool:
    return isinstance(term, sympy.Ge | sympy.Lt) and term.rhs == 0


def _is_immaterial(condition: Any, askers: Sequence[str]) -> bool:
    """Whether PyTorch asked only to lay out memory, which ONNX hides, or for a short cut that it misses."""
    if any(part in name for name in askers for part in _LAYOUT):
        return True
    if isinstance(condition, sympy.Ne):
        return not condition.has(Mod) or "_reshape_view_helper" in askers
    if isinstance(condition, sympy.Eq):  # It cannot see that `4 * n + 4` is a multiple of `n + 1`.
        rest = condition.lhs
        return (
            condition.rhs == 0
            and isinstance(rest, Mod)
            and sympy.cancel(rest.args[0] / rest.args[1]).is_integer
        )
    if not hasattr(condition, "lts") or "slice_forward" in askers:
        return False
    # That a size is above 1, which may be asked of strides, as `16 < 16 * n`.
    less, more = condition.lts, condition.gts
    return bool(less != 0 and sympy.cancel(more / less).is_integer) if condition.rel_op in "<>" else less == 2


def _needs_a_number() -> Unsupported:
    return Unsupported(
        f"the module needs a plain Python number, where it has one that depends on the values of its input."
        f"{places.quoted(places.current())}\n"
        "Such a number can size, slice and index tensors and count a loop, but cannot pick from a list"
    )
