"""The table of rules. A rule is PyTorch code that says an operator in other operators, or emits nodes.

It is called as `rule(result, *arguments)`, where `result` has the dtypes and shapes that it must give. It may
return `NotImplemented`, to leave the operator to PyTorch's translation or decomposition.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import torch

Rule = TypeVar("Rule", bound=Callable[..., Any])

aten, prims = torch.ops.aten, torch.ops.prims

_RULES: dict[tuple[Any, bool], list[Callable[..., Any]]] = defaultdict(list)
_DECOMPOSED: set[Any] = set()


def rule(*operators: Any, complex_only: bool = False) -> Callable[[Rule], Rule]:
    """Make a function the rule for some operators. `aten.add` stands for all of its overloads."""

    def register(function: Rule) -> Rule:
        for operator in operators:
            _RULES[operator, complex_only].append(function)
        return function

    return register


def if_present(name: str) -> list[Any]:
    """An operator that only some of the supported releases of PyTorch have."""
    return [getattr(aten, name)] if hasattr(aten, name) else []


def overloads(names: str) -> list[Any]:
    """Every overload of the operators that a text names, for rules that need to know which was called."""
    packets = [getattr(aten, name) for name in names.split()]
    return [getattr(packet, overload) for packet in packets for overload in packet.overloads()]


def complex_rule(*operators: Any) -> Callable[[Rule], Rule]:
    """Like `rule`, for when an argument or a result is complex."""
    return rule(*operators, complex_only=True)


def is_double(x: torch.Tensor) -> bool:
    """Whether a tensor is of a precision in which ORT lacks many kernels."""
    return x.dtype in (torch.float64, torch.complex128)


def prefer_decomposition(*operators: Any) -> None:
    """Pass over PyTorch's translation of these operators."""
    _DECOMPOSED.update(operators)


def find(operator: Any, is_complex: bool) -> list[Callable[..., Any]]:
    keys = [(key, only) for only in (True, False) if is_complex or not only for key in _names(operator)]
    return [function for key in keys for function in _RULES.get(key, ())]


def decomposed(operator: Any) -> bool:
    return not _DECOMPOSED.isdisjoint(_names(operator))


def _names(operator: Any) -> tuple[Any, ...]:
    return operator, getattr(operator, "overloadpacket", None)
