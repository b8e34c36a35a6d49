"""A node whose operator is a user's. Nothing is taken on trust: arrays are isolated and results checked."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from argand.ops.annotations import NodeInfo, Subgraph
from argand.ops.attributes import as_keywords
from argand.ops.call import Call
from argand.ops.inference import Inference
from argand.ops.isolation import detached, sealed, unchanging
from argand.ops.kernel import BrokenContract, Choice, Port, spread
from argand.ops.operator import Operator
from argand.ops.patterns import Bindings, spec_of
from argand.ops.rules import applied
from argand.program import Decline, Value, constant
from argand.types import dims, dtypes, memory
from argand.types.errors import RuntimeException
from argand.types.specs import MapSpec, SequenceSpec, Spec, TensorSpec

_REMEMBERED_SHAPES = 64


class CustomCall(Call):
    def __init__(self, operator: Operator, attributes: Mapping[str, Any], node: NodeInfo) -> None:
        super().__init__(operator, attributes, node)
        self._setting_up = threading.Lock()
        self._expected: dict[Hashable, Sequence[Spec | None]] = {}

    def _settled(self, choice: Choice, inputs: Mapping[int, Spec | None]) -> list[Spec | None]:
        rule = self.operator.inference
        outputs = Inference.of(rule, choice, self.node).at_load(inputs) if rule else list(choice.outputs)
        self._set_up(choice)
        return outputs

    def _set_up(self, choice: Choice) -> Callable[..., Any]:
        with self._setting_up:
            return self._functions.get(choice.kernel) or super()._set_up(choice)

    def run(self, inputs: Sequence[Any], subgraphs: Mapping[str, Subgraph]) -> list[Any]:
        inputs = list(map(unchanging, self._completed(inputs, np.asarray)))
        choice = self.choose(inputs)
        kernel = choice.kernel
        function = self._functions.get(kernel) or self._set_up(choice)
        expected = self._inferred(choice, inputs) if self.operator.inference else choice.outputs
        keywords = as_keywords(subgraphs) if subgraphs else subgraphs
        if kernel.state_parameter:
            keywords = {**keywords, kernel.state_parameter: memory.recall(self)}
        result = function(*kernel.arguments(inputs), **keywords)
        if not kernel.returns_tuple and len(expected) == 1 and _is_plainly(result, expected[0]):
            return [sealed(result)]
        return self._checked(choice, result, expected)

    def _inferred(self, choice: Choice, inputs: Sequence[Any]) -> Sequence[Spec | None]:
        key = tuple([(x.dtype, x.shape) if type(x) is np.ndarray else spec_of(x) for x in inputs])
        if (expected := self._expected.get(key)) is None:
            if len(self._expected) >= _REMEMBERED_SHAPES:
                self._expected.clear()
            expected = self._expected[key] = self._infer(choice, inputs, int)
        return expected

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
            if isinstance(spec, TensorSpec) and not isinstance(value, Value | None):
                value = _as_array(value, spec.dtype)
            values.append(value := detached(value))
            if fault := _fault(value, spec, ports[position], bindings):
                raise BrokenContract(f"for {self.node.output_label(position)} it returned {fault}")
        return values

    def lower(self, inputs: Sequence[Any], subgraphs: Mapping[str, Subgraph]) -> list[Any]:
        assert self.operator.lowering
        inputs = self._completed(inputs, constant)
        choice = self.choose(inputs)
        expected = self._inferred_for_plan(choice, inputs) if self.operator.inference else choice.outputs
        lowering = applied(self.operator.lowering, choice.attributes | as_keywords(subgraphs), self.node)
        label = f"the native form of {self.operator}, at {self.node.label}"
        try:
            result = lowering(*choice.kernel.arguments(inputs))
            return self._checked_values(choice, result, expected)
        except (ValueError, IndexError) as error:
            # Inputs that do not suit raise these too, and then the NumPy body has the last word.
            warnings.warn(f"{label}, raised {error!r}. Its NumPy body runs instead", stacklevel=1)
            raise
        except BrokenContract as error:
            raise RuntimeException(f"{label}: {error}") from None
        except Decline:
            raise
        except Exception as error:
            error.add_note(f"In {label}. Its inputs are ({', '.join(map(str, inputs))}).")
            raise

    def _inferred_for_plan(self, choice: Choice, inputs: Sequence[Any]) -> list[Spec | None]:
        """The rule runs on symbolic sizes, so each test that it makes of them becomes a guard of the plan."""
        try:
            try:
                return self._infer(choice, inputs, dims.as_dim)
            except TypeError:  # Arithmetic such as `/` needs numbers, which tie the plan to these sizes.
                return self._infer(choice, inputs, int)
        except Exception as error:
            raise Decline(f"its inference raised {error!r}") from error

    def _checked_values(self, choice: Choice, result: Any, expected: Sequence[Spec | None]) -> list[Any]:
        for value in result if isinstance(result, tuple | list) else [result]:
            if not isinstance(value, Value | None):
                raise BrokenContract(
                    f"it returned a {type(value).__name__}, and should return a native Value"
                )
        return self._checked(choice, result, expected)


def _is_plainly(result: Any, spec: Spec | None) -> bool:
    """Whether a result is an array of numbers that needs no closer look."""
    return (
        type(result) is np.ndarray
        and type(spec) is TensorSpec
        and result.dtype is spec.dtype is not dtypes.STRING
        and (spec.shape is None or spec.shape == result.shape)
    )


def _as_array(value: Any, dtype: dtypes.DType | None) -> np.ndarray[Any, Any]:
    """Python's numbers and lists have no width, so they take the promised dtype if it is of their kind."""
    array = np.asarray(value)
    if dtype is None or hasattr(value, "dtype"):
        return array
    kind = "f" if dtypes.is_float(dtype) else "i" if dtypes.is_integer(dtype) else dtype.kind
    suits = array.dtype.kind in {"i": "iu", "f": "iuf", "c": "iufc", "O": "US"}.get(kind, "")
    return np.array(value, dtype) if suits or not array.size else array


def _fault(value: Any, spec: Spec | None, port: Port, bindings: Bindings) -> str | None:
    """What is wrong with a result, in words that follow "it returned"."""
    if value is None:
        return None if port.optional else f"None, and should return {spec or port}"
    if spec_of(value) is None:
        return f"a {type(value).__name__}, and should return {spec or port}"
    if isinstance(value, np.ndarray) and value.dtype == dtypes.STRING:
        odd = [type(item).__name__ for item in value.flat if not isinstance(item, str | bytes)]
        if odd:
            return f"an array of objects that holds a {odd[0]}, where only strings may be"
    if isinstance(value, dict) and not all(isinstance(key, str | int | np.integer) for key in value):
        return "a map with a key that is neither a string nor an integer"
    for actual in _types_in(value):
        if not _is_a(actual, spec):
            return f"{actual}, and should return {spec}"
        if not port.pattern.match(actual, bindings):
            return f"{actual}, and should return {port}"
    if isinstance(spec, TensorSpec) and not _has_shape(value.shape, spec.shape):
        return f"{TensorSpec(value.dtype, value.shape)}, and its inference says {spec}"
    return None


def _types_in(value: Any) -> list[Spec | None]:
    """The type of a value, as each of its members shows it."""
    if isinstance(value, list) and value:
        return [SequenceSpec(spec) for item in value for spec in _types_in(item)]
    if isinstance(value, dict) and value:
        return [spec_of({key: item}) for key, item in value.items()]
    return [spec_of(value)]


def _is_a(actual: Spec | None, expected: Spec | None) -> bool:
    """Whether a type has the dtype that was promised, wherever in it that lies."""
    match actual, expected:
        case TensorSpec(given), TensorSpec(wanted):
            return wanted is None or given == wanted
        case (SequenceSpec(inner), SequenceSpec(promised)) | (MapSpec(_, inner), MapSpec(_, promised)):
            return _is_a(inner, promised)
    return True


def _has_shape(shape: dims.Shape, expected: Sequence[Any] | None) -> bool:
    if expected is None:
        return True
    return len(shape) == len(expected) and all(
        wanted is None or dims.hint(size) == dims.hint(wanted) for size, wanted in zip(shape, expected)
    )
