"""The rules that users attach to an operator: inference and the native form.

A rule has the kernel's inputs, and names as keywords the attributes that it needs, and a `NodeInfo` if it
wants one.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from argand.ops.annotations import NodeInfo
from argand.ops.framework.kernel import Kernel


def check_rule(rule: Callable[..., Any], kernels: Sequence[Kernel], label: str) -> None:
    """Raise `TypeError` unless the rule can be called for the nodes of at least one kernel."""
    reasons = []
    for kernel in kernels:
        offered = dict.fromkeys([*kernel.attributes, *filter(None, [kernel.node_parameter])])
        if kernel.other_attributes:
            offered |= dict.fromkeys(_keyword_names(rule))
        try:
            keywords = _keywords(rule, offered, None)
            inspect.signature(rule).bind(*_enough(rule, kernel), **keywords)
            return
        except TypeError as error:
            parameters = [*(port.name for port in kernel.inputs), *["*"] * bool(offered), *offered]
            reasons.append(f"{error}. The kernel at {kernel.place} takes ({', '.join(parameters)})")
    raise TypeError(f"{label} does not fit it: {reasons[0]}")


def applied(rule: Callable[..., Any], attributes: Mapping[str, Any], node: NodeInfo) -> Callable[..., Any]:
    """The rule as a function of the inputs alone."""
    return partial(rule, **_keywords(rule, attributes, node))


def _keyword_names(rule: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(rule).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]


def _enough(rule: Callable[..., Any], kernel: Kernel) -> list[Any]:
    """A stand-in for each input. A rule may spell out the members of a variadic one."""
    parameters = inspect.signature(rule).parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind < parameter.VAR_POSITIONAL]
    spelt_out = len(positional) if kernel.fixed_inputs < len(kernel.inputs) else 0
    return [None] * max(len(kernel.inputs), spelt_out)


def _keywords(
    rule: Callable[..., Any], attributes: Mapping[str, Any], node: NodeInfo | None
) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for name, parameter in inspect.signature(rule).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            keywords.update(attributes)
        elif parameter.annotation is NodeInfo or str(parameter.annotation).endswith("NodeInfo"):
            keywords[name] = node
        elif name in attributes:
            keywords[name] = attributes[name]
    return keywords
