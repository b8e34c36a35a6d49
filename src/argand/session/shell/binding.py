"""`IOBinding`: inputs and outputs that are named once, and may lie in the caller's memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from argand.session.core.routes import Router
from argand.session.shell.options import RunOptions, control_of
from argand.session.shell.values import OrtValue, element_dtype
from argand.types import tensors
from argand.types.errors import Fail, InvalidArgument


class _Session(Protocol):
    router: Router
    """It changes with the session's providers."""


@dataclass(frozen=True)
class _Destination:
    """Where an output goes: into a tensor that exists, or else into a new one on a device."""

    device: str = "cpu"
    index: int = 0
    value: OrtValue | None = None


class IOBinding:
    """A bound input is read afresh by each run, so it can be changed in place."""

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, _Destination] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._inputs |= self._session.router.feeds.flattened({name: arr_on_cpu})

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Bind memory by its address. The caller keeps it alive."""
        dtype = element_dtype(element_type)
        self.bind_cpu_input(name, tensors.at_address(buffer_ptr, shape, dtype, device_type, device_id))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Ask for an output: in the memory at `buffer_ptr`, or without it, in a new tensor at each run."""
        value = None
        if buffer_ptr is not None:
            if element_type is None or shape is None:
                raise InvalidArgument(
                    f"output {name!r} is bound to an address, so it needs element_type and shape"
                )
            value = OrtValue(
                tensors.at_address(buffer_ptr, shape, element_dtype(element_type), device_type, device_id)
            )
        self._bind(name, _Destination(device_type, device_id, value))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        if not isinstance(ortvalue, OrtValue) or not ortvalue.is_tensor():
            raise InvalidArgument(f"output {name!r} can be bound only to an OrtValue that holds a tensor")
        self._bind(name, _Destination(value=ortvalue))

    def _bind(self, name: str, destination: _Destination) -> None:
        self._session.router.selection([name])
        self._destinations[name] = destination
        self._results[name] = destination.value or OrtValue(None)

    def get_outputs(self) -> list[OrtValue]:
        """The results of the last run, in the order in which they were bound."""
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        return tensors.owned([result.value() for result in self._results.values()])

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        tensors.wait_for(getattr(value, "_contents", value) for value in self._inputs.values())

    def synchronize_outputs(self) -> None:
        tensors.wait_for(result._contents for result in self._results.values())

    def _run(self, router: Router, options: RunOptions | None) -> None:
        if not self._destinations:
            raise Fail("no output is bound. Call bind_output for each one that is wanted")
        made = router.run(self._destinations, self._inputs, *control_of(options))
        results = dict(zip(self._destinations, made))
        for name, destination in self._destinations.items():
            _check_fit(name, results[name], destination.value)
        for name, destination in self._destinations.items():
            result = results[name]
            if destination.value:
                tensors.overwrite(destination.value._contents, result)
            elif tensors.is_tensor(result):
                self._results[name] = OrtValue(tensors.moved(result, destination.device, destination.index))
            else:
                self._results[name] = OrtValue(result)
        self.synchronize_outputs()  # As in ORT. Bound memory may be read on any stream.


def _check_fit(name: str, result: Any, bound: OrtValue | None) -> None:
    if bound and (given := tensors.described(result)) != (wanted := tensors.described(bound._contents)):
        raise InvalidArgument(
            f"output {name!r} is {given}, and is bound to a {wanted}. "
            "Bind it without memory if its shape varies"
        )
