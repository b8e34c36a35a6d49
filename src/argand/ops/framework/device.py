"""A node that runs by its operator's device kernel, held to the same signature as its NumPy body."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from argand.ops.annotations import Subgraph
from argand.ops.framework.call import Call
from argand.ops.framework.custom import CustomCall
from argand.ops.framework.kernel import BrokenContract, Mismatch
from argand.ops.framework.rules import applied
from argand.program import Decline
from argand.program.backend import Resident

Invoke: TypeAlias = Callable[[Callable[..., Any], Sequence[Any]], Any]
"""Calls a function with the device's own tensors for the arrays, and makes arrays of those that it gives."""


class DeviceCall(CustomCall):
    def __init__(self, call: Call, invoke: Invoke) -> None:
        super().__init__(call.operator, call.attributes, call.node)
        self._invoke = invoke

    def run(self, inputs: Sequence[Any], subgraphs: Mapping[str, Subgraph]) -> list[Any]:
        assert self.operator.device_kernel
        try:
            choice = self.choose(inputs)
        except Mismatch as mismatch:  # On the host, an operator that it overrides may take these types.
            raise Decline(str(mismatch)) from None
        if choice.kernel not in self._functions:
            self._functions[choice.kernel] = applied(
                self.operator.device_kernel, choice.attributes, self.node
            )
        expected = self._infer(choice, inputs, int) if self.operator.inference else choice.outputs
        result = self._invoke(self._functions[choice.kernel], choice.kernel.arguments(inputs))
        for value in result if isinstance(result, tuple | list) else [result]:
            if not isinstance(value, Resident | None):
                raise BrokenContract(
                    f"its device kernel returned a {type(value).__name__}, not a torch.Tensor"
                )
        return self._checked(choice, result, expected)
