"""An operator as one node uses it: choosing the kernel, running it, and holding it to its signature."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from argand.ops.annotations import NodeInfo, Subgraph
from argand.ops.framework.kernel import BrokenContract, Choice, Kernel
from argand.ops.framework.operator import Operator, ambiguity
from argand.ops.framework.patterns import Bindings, spec_of
from argand.program import constant
from argand.types import dtypes
from argand.types.specs import Spec, TensorSpec, dtype_of


class Call:
    def __init__(self, operator: Operator, attributes: Mapping[str, Any], node: NodeInfo) -> None:
        self.operator, self.node = operator, node
        self.attributes = {name: value for name, value in attributes.items() if name not in operator.promoted}
        ports = [port.name for port in operator.kernels[0].inputs]
        self._promoted = {
            ports.index(port): attributes[name]
            for name, port in operator.promoted.items()
            if name in attributes
        }
        self.built_in, self.stateful = operator.domain.built_in, operator.stateful
        self._chosen: dict[Hashable, Choice] = {}
        self._functions: dict[Kernel, Callable[..., Any]] = {}

    def candidates(self, inputs: Mapping[int, Spec | None]) -> list[Choice]:
        return self.operator.candidates(
            {**dict.fromkeys(self._promoted), **inputs}, self.attributes, self.node
        )

    def settle(self, inputs: Mapping[int, Spec | None]) -> list[Spec | None]:
        """Check the node as its model is loaded, and give what follows for its outputs' types."""
        choices = self.candidates(inputs)
        if len(choices) == 1:
            return self._settled(choices[0], inputs)
        if all(dtype_of(spec) is not None for spec in inputs.values()):
            raise ambiguity(choices, inputs, self.node)
        outputs = zip(*(choice.outputs for choice in choices))
        return [options[0] if len(set(options)) == 1 else None for options in outputs]

    def _settled(self, choice: Choice, inputs: Mapping[int, Spec | None]) -> list[Spec | None]:
        return list(choice.outputs)

    def _completed(self, inputs: Sequence[Any], wrap: Callable[[Any], Any]) -> Sequence[Any]:
        """The inputs, with a tensor for each promoted attribute, in the dtype that the kernel asks."""
        if not self._promoted:
            return inputs
        completed = [*inputs, *[None] * (max(self._promoted) + 1 - len(inputs))]
        ports, bindings = self.operator.kernels[0].inputs, Bindings()
        ports[0].pattern.match(spec_of(inputs[0]), bindings)
        for position, attribute in self._promoted.items():
            array = np.asarray(attribute)
            plain = np.float32 if array.dtype.kind == "f" and array.size else np.int64
            wanted = dtype_of(ports[position].pattern.resolve(bindings))
            completed[position] = wrap(array.astype(plain if wanted is None else wanted))
        return completed

    def choose(self, inputs: Sequence[Any]) -> Choice:
        """The one kernel for these arrays or program values. Raises `Mismatch` if there is not just one."""
        key = tuple([value.dtype if hasattr(value, "dtype") else spec_of(value) for value in inputs])
        if (choice := self._chosen.get(key)) is None:
            specs = {at: spec_of(value) for at, value in enumerate(inputs) if value is not None}
            choice, *others = self.candidates(specs)
            if others:
                raise ambiguity([choice, *others], specs, self.node)
            self._chosen[key] = choice
        return choice

    def _set_up(self, choice: Choice) -> Callable[..., Any]:
        return self._functions.setdefault(choice.kernel, choice.kernel.prepare(choice.attributes))

    def run(self, inputs: Sequence[Any], subgraphs: Mapping[str, Subgraph]) -> list[Any]:
        """One value for each output that the node lists."""
        inputs = self._completed(inputs, np.asarray)
        choice = self.choose(inputs)
        function = self._functions.get(choice.kernel) or self._set_up(choice)
        result = function(*choice.kernel.arguments(inputs), **subgraphs)
        return [_conforming(value, spec) for value, spec in zip(self._listed(choice, result), choice.outputs)]

    def lower(self, inputs: Sequence[Any], subgraphs: Mapping[str, Subgraph]) -> list[Any]:
        """The same as `run`, on program values. The operator must have a lowering."""
        assert self.operator.lowering
        inputs = self._completed(inputs, constant)
        choice = self.choose(inputs)
        result = self.operator.lowering(
            *choice.kernel.arguments(inputs), **{**choice.attributes, **subgraphs}
        )
        values = self._listed(choice, result)
        for value, spec in zip(values, choice.outputs):
            if hasattr(value, "dtype"):
                _check_dtype(value.dtype, spec)
        return values

    def _listed(self, choice: Choice, result: Any) -> list[Any]:
        if not choice.kernel.returns_tuple:
            return [result]
        if not isinstance(result, tuple | list):
            raise BrokenContract(f"it returned a {type(result).__name__}, and its signature says a tuple")
        count = len(self.node.wanted)
        if any(self.node.wanted[len(result) :]) or (
            choice.kernel.outputs[-1].variadic and len(result) > count
        ):
            raise BrokenContract(f"it returned {len(result)} outputs, and the node has {count}")
        return [*result[:count], *[None] * (count - len(result))]


def _conforming(value: Any, spec: Spec | None) -> Any:
    """A result as an array, if it is meant to be one, and of the dtype promised."""
    if value is None or not (isinstance(spec, TensorSpec) or isinstance(value, np.generic)):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "UST":
        array = array.astype(dtypes.STRING)
    _check_dtype(array.dtype, spec)
    return array


def _check_dtype(dtype: dtypes.DType, spec: Spec | None) -> None:
    if isinstance(spec, TensorSpec) and spec.dtype is not None and dtype != spec.dtype:
        raise BrokenContract(f"it returned {dtypes.name(dtype)}, and its signature says {spec}")
