"""A node whose operator is a user's. Nothing is taken on trust: arrays are isolated and results checked."""

from __future__ import annotations

import threading
import traceback
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from argand.ops.annotations import NodeInfo, Subgraph
from argand.ops.framework.attributes import as_keywords
from argand.ops.framework.call import Call
from argand.ops.framework.inference import Inference
from argand.ops.framework.isolation import detached, isolated, sealed, unchanging
from argand.ops.framework.kernel import BrokenContract, Choice, OtherTypes, spread
from argand.ops.framework.operator import Operator
from argand.ops.framework.patterns import Bindings, spec_of
from argand.ops.framework.results import as_array, fault_of, is_plainly
from argand.ops.framework.rules import applied
from argand.ops.framework.state import recall
from argand.program import Decline, Value, constant
from argand.program.backend import Resident
from argand.types import dims, dtypes, interrupt
from argand.types.specs import Spec, TensorSpec, dtype_of

_REMEMBERED_SHAPES = 64
_NUMBERS = frozenset(dtypes.ALL) - {dtypes.STRING}


class _Route(NamedTuple):
    """All that follows from the inputs' dtypes, and from their shapes if there is an inference."""

    choice: Choice
    function: Callable[..., Any]
    expected: Sequence[Spec | None]
    direct: bool
    """Whether the function takes just the inputs, as they are."""
    plain: bool
    """Whether all outputs are numbers of known dtypes, so that their arrays need only a glance."""


class CustomCall(Call):
    def __init__(self, operator: Operator, attributes: Mapping[str, Any], node: NodeInfo) -> None:
        super().__init__(operator, attributes, node)
        self._setting_up = threading.Lock()
        self._routes: dict[Hashable, _Route] = {}
        self._form = attrgetter("dtype", "shape") if operator.inference else attrgetter("dtype")
        self.overridden: Call | None = None
        """What serves the types that the operator does not take, if they are not known until the run."""

    def _settled(self, choice: Choice, inputs: Mapping[int, Spec | None]) -> list[Spec | None]:
        rule = self.operator.inference
        outputs = Inference.of(rule, choice, self.node).at_load(inputs) if rule else list(choice.outputs)
        self._set_up(choice)
        return outputs

    def _set_up(self, choice: Choice) -> Callable[..., Any]:
        with self._setting_up:
            return self._functions.get(choice.kernel) or super()._set_up(choice)

    def run(self, inputs: Sequence[Any], subgraphs: Mapping[str, Subgraph]) -> list[Any]:
        inputs = [*map(unchanging, self._completed(inputs, np.asarray) if self._promoted else inputs)]
        try:
            key: Hashable = (*map(self._form, inputs),)
        except AttributeError:
            key = tuple([self._form(x) if isinstance(x, np.ndarray) else spec_of(x) for x in inputs])
        try:
            choice, function, expected, direct, plain = self._routes.get(key) or self._route(key, inputs)
        except OtherTypes:
            if not self.overridden:
                raise
            return self.overridden.run(inputs, subgraphs)
        if direct and not subgraphs:
            result = function(*inputs)
        else:
            keywords = as_keywords(isolated(subgraphs))
            if choice.kernel.state_parameter:
                keywords[choice.kernel.state_parameter] = recall(self)
            result = function(*choice.kernel.arguments(inputs), **keywords)
        if plain and choice.kernel.returns_tuple:
            if (
                type(result) is tuple
                and len(result) == len(expected)
                and all(map(is_plainly, result, expected))
            ):
                return [*map(sealed, result)]
        elif plain and is_plainly(result, expected[0]):
            return [sealed(result)]
        return self._checked(choice, result, expected)

    def _route(self, key: Hashable, inputs: Sequence[Any]) -> _Route:
        choice = self.choose(inputs)
        kernel = choice.kernel
        expected = self._infer(choice, inputs, int) if self.operator.inference else choice.outputs
        direct = len(kernel.arguments(inputs)) == len(inputs) and not kernel.state_parameter
        plain = bool(expected) and all(dtype_of(spec) in _NUMBERS for spec in expected)
        if len(self._routes) >= _REMEMBERED_SHAPES:
            self._routes.clear()
        route = _Route(choice, self._set_up(choice), expected, direct, plain)
        return self._routes.setdefault(key, route)

    def _infer(self, choice: Choice, inputs: Sequence[Any], size: Callable[[Any], Any]) -> list[Spec | None]:
        assert self.operator.inference
        specs = [
            TensorSpec(x.dtype, tuple(map(size, x.shape))) if hasattr(x, "shape") else spec_of(x)
            for x in inputs
        ]
        return Inference.of(self.operator.inference, choice, self.node)(specs)

    def _checked(self, choice: Choice, result: Any, expected: Sequence[Spec | None]) -> list[Any]:
        """The results as arrays of our own, or as program values, once they prove to be as promised."""
        if isinstance(result, tuple) and not choice.kernel.returns_tuple:
            raise BrokenContract("it returned a tuple, and its signature says one output")
        ports = spread(choice.kernel.outputs, len(expected), "outputs")
        bindings: Bindings = {}
        values: list[Any] = []
        for position, (value, spec) in enumerate(zip(self._listed(choice, result), expected)):
            if not self.node.wanted[position]:
                values.append(None)
                continue
            if isinstance(spec, TensorSpec) and not isinstance(value, Value | Resident | None):
                value = as_array(value, spec.dtype)
            values.append(value := detached(value))
            if fault := fault_of(value, spec, ports[position], bindings):
                raise BrokenContract(f"for {self.node.output_label(position)} it returned {fault}")
        return values

    def lower(self, inputs: Sequence[Any], subgraphs: Mapping[str, Subgraph]) -> list[Any]:
        if self.operator.is_external:
            return self._called_out(inputs)
        assert self.operator.lowering
        inputs = self._completed(inputs, constant)
        choice = self.choose(inputs)
        expected = self._inferred_for_plan(choice, inputs) if self.operator.inference else choice.outputs
        lowering = applied(self.operator.lowering, choice.attributes | as_keywords(subgraphs), self.node)
        try:
            return self._checked_values(choice, lowering(*choice.kernel.arguments(inputs)), expected)
        except Decline:
            raise
        except Exception as error:
            interrupt.pass_on(error)
            # Inputs that do not suit can cause this too, so the NumPy body has the last word.
            fault = f"its native form failed{_place(error)}: {type(error).__name__}: {error}"
            given = ", ".join(map(str, inputs))
            warnings.warn(
                f"{self.operator} runs on NumPy in {self.node.label}, as {fault}. Its inputs are ({given})",
                RuntimeWarning,
                stacklevel=1,
            )
            raise Decline(fault) from error

    def _called_out(self, inputs: Sequence[Any]) -> list[Any]:
        if not all(isinstance(x, Value | None) for x in inputs):
            raise Decline("it takes only tensors")
        try:
            choice = self.choose(inputs)
        except OtherTypes as refusal:
            raise Decline(str(refusal)) from None
        instance: Any = self._set_up(choice)
        return list(instance.lower(*choice.kernel.arguments(inputs)))

    def _inferred_for_plan(self, choice: Choice, inputs: Sequence[Any]) -> list[Spec | None]:
        """The rule runs on symbolic sizes, so each test that it makes of them becomes a guard of the plan."""
        try:
            try:
                return self._infer(choice, inputs, dims.as_dim)
            except TypeError:  # Arithmetic such as `/` needs numbers, which tie the plan to these sizes.
                return self._infer(choice, inputs, int)
        except Exception as error:
            interrupt.pass_on(error)
            raise Decline(f"its inference raised {error!r}") from error

    def _checked_values(self, choice: Choice, result: Any, expected: Sequence[Spec | None]) -> list[Any]:
        for value in result if isinstance(result, tuple | list) else [result]:
            if not isinstance(value, Value | None):
                raise BrokenContract(
                    f"it returned a {type(value).__name__}, and should return a native Value"
                )
        return self._checked(choice, result, expected)


def _place(error: Exception) -> str:
    """The line of the user's function at which an error arose."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parents[2])]
    return f" at {Path(own[0].filename).name}:{own[0].lineno}" if own else ""
