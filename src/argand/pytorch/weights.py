"""Ways of holding weights that PyTorch's capture trips over."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any
from unittest import mock

from torch import Tensor, nn
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from argand.pytorch import places
from argand.pytorch.memos import tensor_attributes
from argand.pytorch.sizes import same_shape
from argand.types.errors import Unsupported


class _Closure(nn.Module):
    """A function, with the modules that it names as parts. They stay in the mode that they have."""

    def __init__(self, function: Callable[..., Any], parts: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.forward = function
        self._modules.update(parts)

    def train(self, mode: bool = True) -> _Closure:
        return self


def with_parts(function: Any) -> Any:
    """PyTorch lets a call write only to the tensors of what it captures, and a function has none."""
    named: dict[str, Any] = {"self": function.__self__} if inspect.ismethod(function) else {}
    with suppress(TypeError, ValueError):  # It is no plain function, or a variable of its has no value yet.
        variables = inspect.getclosurevars(function)
        named |= {**variables.globals, **variables.nonlocals}
    parts = {name: x for name, x in named.items() if tensor_attributes(x) and not hasattr(nn.Module, name)}
    return _Closure(function, parts) if parts else function


def movable() -> AbstractContextManager[Any]:
    """Let a module call `to` or `float` on its parts. A file has no devices, so only a dtype matters."""

    def convert(module: nn.Module, function: Callable[[Tensor], Tensor], recurse: bool = True) -> nn.Module:
        for part in module.modules() if recurse else [module]:
            tables: tuple[dict[str, Any], ...] = part._parameters, part._buffers
            for table in tables:
                for name, old in table.items():
                    if old is not None and (new := function(old)).dtype != old.dtype:
                        table[name] = new
        return module

    return mock.patch.object(nn.Module, "_apply", convert)


def assign_data(x: Tensor, new: Tensor) -> None:
    """`x.data = new`, which PyTorch's capture would not see."""
    if x.dtype != new.dtype or not same_shape(x.shape, new.shape):
        raise Unsupported(
            f"the module gives a tensor `data` of another shape or dtype.{places.quoted(places.current())}\n"
            "Assign the variable itself"
        )
    if not (x.untyped_storage() is new.untyped_storage() and same_shape(x.stride(), new.stride())):
        x.copy_(new)


def untie_buffers(program: ExportedProgram) -> None:
    """A shared part's buffer has several names, of which the graph uses one.

    PyTorch cannot remove a write to it while the other names hold the same tensor.
    """
    for spec, node in zip(program.graph_signature.input_specs, program.graph.find_nodes(op="placeholder")):
        if spec.kind is InputKind.BUFFER and not node.users and spec.target in program.state_dict:
            program.state_dict[spec.target] = program.state_dict[spec.target].clone()
