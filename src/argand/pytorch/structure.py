"""Nested arguments and results, as flat tensors that are named by path."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from argand.model.signature import Constant, Group, Ignored, Key, Leaf, Tree, entries_of, join
from argand.types.errors import InvalidArgument


def flatten(value: Any, path: str, found: dict[str, Any]) -> Tree:
    """A value's tree. What is neither a container nor a plain constant is put in `found`, under its path."""
    if container := entries_of(value):
        kind, entries = container
        for key in entries:
            if type(key) not in (str, int):
                raise InvalidArgument(f"{path!r} has the key {key!r}. Keys must be strings or integers")
        trees = {key: flatten(entry, join(path, key), found) for key, entry in entries.items()}
        return Group(kind, trees, type(value).__name__ if kind in ("namedtuple", "dataclass") else "")
    if type(value) in (bool, int, float, str, type(None)):
        return Constant(value)
    if path in found:
        raise InvalidArgument(f"two tensors have the path {path!r}. Rename a key")
    found[path] = value
    return Leaf(path, isinstance(value, Tensor) and value.is_complex())


def fresh_copy(tensor: Tensor) -> Tensor:
    """A plain tensor of its own. PyTorch would take one tensor that is given twice for one input."""
    return tensor.detach().resolve_conj().resolve_neg().clone(memory_format=torch.contiguous_format)


class Arguments:
    """The example call of a module."""

    def __init__(self, module: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.function = module.forward if isinstance(module, torch.nn.Module) else module
        self.positional, self.keyword = _by_parameter(self.function, args, kwargs)
        self.values = {**self.positional, **self.keyword}
        found: dict[str, Any] = {}
        self.tree = flatten(self.values, "", found)
        self.tensors = {path: value for path, value in found.items() if isinstance(value, Tensor)}
        self._foreign = {path: value for path, value in found.items() if path not in self.tensors}
        self._watched: dict[str, _Watched] = {}

    def rebuild(self, tensors: Sequence[Tensor]) -> tuple[list[Any], dict[str, Any]]:
        """The call, with other tensors in place of the example's."""
        remaining = iter(tensors)
        values = {name: self._rebuilt(value, name, remaining) for name, value in self.values.items()}
        return [values[name] for name in self.positional], {name: values[name] for name in self.keyword}

    def _rebuilt(self, value: Any, path: str, tensors: Iterator[Tensor]) -> Any:
        if not (container := entries_of(value)):
            return next(tensors) if isinstance(value, Tensor) else value
        kind, old = container
        entries = {key: self._rebuilt(entry, join(path, key), tensors) for key, entry in old.items()}
        if type(value) is dict:
            self._watched[path] = _Watched(entries)
            return self._watched[path]
        if kind in ("list", "tuple", "namedtuple"):
            return getattr(value, "_make", type(value))(entries.values())
        rebuilt = copy.copy(value) if hasattr(value, "__setitem__") or kind == "dataclass" else {}
        for key, entry in entries.items():
            if kind == "dataclass":
                object.__setattr__(rebuilt, str(key), entry)
            else:
                rebuilt[key] = entry
        return rebuilt

    def described(self, read: Sequence[str]) -> Mapping[Key, Tree]:
        """Each argument's tree once the module has been called, and has read only these tensors."""
        unread = [join(path, key) for path, watched in self._watched.items() for key in watched.unread]

        def entries(group: Group, path: str) -> dict[Key, Tree]:
            return {key: describe(entry, join(path, key)) for key, entry in group.entries.items()}

        def describe(tree: Tree, path: str) -> Tree:
            if isinstance(tree, Group):
                return dataclasses.replace(tree, entries=entries(tree, path))
            if path in self.tensors:
                return tree if path in read else Ignored()
            if any(path == start or path.startswith(f"{start}.") for start in unread):
                return Ignored()
            if path in self._foreign:
                raise InvalidArgument(
                    f"argument {path!r} is a {type(self._foreign[path]).__name__}. An argument may be a "
                    "tensor, a number, a string, None, or a dict, list, tuple, named tuple or dataclass of "
                    "those. To fix it in the file, export a function that supplies it"
                )
            return tree

        assert isinstance(self.tree, Group)
        return entries(self.tree, "")

    def positional_names(self) -> list[str]:
        """The arguments that a later call may give by position, even if the example named them."""
        names = list(self.positional)
        for parameter in _parameters(self.function)[len(names) :]:
            if parameter.kind is not parameter.POSITIONAL_OR_KEYWORD or parameter.name not in self.keyword:
                break
            names.append(parameter.name)
        return names


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Most of PyTorch's own functions have no signature.
        return []


def _by_parameter(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    parameters = _parameters(function)
    if parameters:
        try:
            inspect.Signature(parameters).bind(*args, **kwargs)
        except TypeError as error:
            listed = ", ".join(parameter.name for parameter in parameters)
            raise InvalidArgument(
                f"the example arguments do not suit the module's ({listed}): {error}"
            ) from None
    names = [parameter.name for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL]
    rest = next(
        (parameter.name for parameter in parameters if parameter.kind is parameter.VAR_POSITIONAL), "input"
    )
    extra = len(args) - len(names)
    names += [rest] if extra == 1 else [f"{rest}_{at}" for at in range(extra)]
    return dict(zip(names, args)), dict(kwargs)


class _Watched(dict[Any, Any]):
    """A dict that knows which of its entries nobody has looked at."""

    def __init__(self, *entries: Any) -> None:
        super().__init__(*entries)
        self.unread = set(super().keys())

    def __getitem__(self, key: Any) -> Any:
        self.unread.discard(key)
        return super().__getitem__(key)

    def get(self, key: Any, default: Any = None) -> Any:
        self.unread.discard(key)
        return super().get(key, default)

    def __contains__(self, key: Any) -> bool:
        self.unread.discard(key)
        return super().__contains__(key)

    def __iter__(self) -> Iterator[Any]:
        # With this defined, `**entries` and `dict(entries)` also go through `__getitem__`.
        self.unread.clear()
        return super().__iter__()

    def __getattribute__(self, name: str) -> Any:
        if name in ("items", "values", "pop", "popitem", "setdefault", "copy"):
            self.unread.clear()
        return super().__getattribute__(name)
