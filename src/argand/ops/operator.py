"""Operators, and the domains that hold them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from argand.ops.annotations import NodeInfo
from argand.ops.kernel import Choice, Kernel, Mismatch
from argand.types.specs import Spec, dtype_of

Rule = TypeVar("Rule", bound=Callable[..., Any])


class Operator:
    """One version of an operator: its NumPy kernels, and the rules that are attached to it."""

    def __init__(
        self, domain: Domain, name: str, since: int, pure: bool, promoted: Mapping[str, str]
    ) -> None:
        self.domain, self.name, self.since = domain, name, since
        self.pure = pure
        """Whether equal inputs always give equal outputs, so that it may be folded."""
        self.promoted = promoted
        """Attributes of older versions, each with the input that it became."""
        self.kernels: list[Kernel] = []
        self.inference: Callable[..., Any] | None = None
        self.lowering: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return f"{self.domain.name}::{self.name}" if self.domain.name else self.name

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        """Call the first kernel directly."""
        return self.kernels[0].function(*inputs, **attributes)

    def overload(self, function: Callable[..., Any]) -> Operator:
        """Add a kernel. Input types, attributes and declared output types choose between kernels."""
        self.kernels.append(Kernel(function))
        return self

    def infer(self, rule: Rule) -> Rule:
        """Attach a rule that gives the outputs' dtypes and shapes."""
        self.inference = rule
        return rule

    def lower(self, rule: Rule) -> Rule:
        """Attach the native form: the kernel's signature, with program values in place of arrays.

        It is given every attribute, defaults included, and may raise `Decline`.
        """
        self.lowering = rule
        return rule

    def candidates(
        self, inputs: Mapping[int, Spec | None], attributes: Mapping[str, Any], node: NodeInfo
    ) -> list[Choice]:
        """The kernels that may suit a node. Raises `Mismatch`, with each kernel's reason, if none does."""
        choices, reasons = [], []
        for kernel in self.kernels:
            try:
                choices.append(kernel.match(inputs, attributes, node))
            except Mismatch as mismatch:
                reasons.append(
                    f"{kernel}   {kernel.place}: {mismatch}" if self.kernels[1:] else str(mismatch)
                )
        if not choices:
            raise Mismatch("\n    ".join(["no kernel suits it"] * (len(reasons) > 1) + reasons))
        return [choice for choice in choices if _agrees(choice, node)] or choices


def _agrees(choice: Choice, node: NodeInfo) -> bool:
    pairs = zip(map(dtype_of, choice.outputs), map(dtype_of, node.declared))
    return all(given is None or declared is None or given == declared for given, declared in pairs)


class Domain:
    """A named set of operators. Give it to a session; there is no global registry."""

    def __init__(self, name: str, version: int = 1) -> None:
        self.name = "" if name == "ai.onnx" else name
        self.version = version
        self.operators: dict[str, list[Operator]] = {}
        """Each name's versions, oldest first."""

    @overload
    def op(self, function: Callable[..., Any], /) -> Operator: ...

    @overload
    def op(
        self,
        /,
        *,
        name: str | None = None,
        since: int = 1,
        pure: bool = True,
        promoted: Mapping[str, str] | None = None,
    ) -> Callable[[Callable[..., Any]], Operator]: ...

    def op(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        since: int = 1,
        pure: bool = True,
        promoted: Mapping[str, str] | None = None,
    ) -> Any:
        """Make an annotated function an operator, from version `since` of the domain until a later one.

        It bears the function's name, less any ending such as `_11` that tells versions apart in a module.
        """

        def define(function: Callable[..., Any]) -> Operator:
            title = name or re.sub(r"_\d+$", "", function.__name__)
            operator = Operator(self, title, since, pure, promoted or {}).overload(function)
            versions = self.operators.setdefault(title, [])
            if any(other.since == since for other in versions):
                raise TypeError(f"{operator} is defined twice; add a kernel with @{title}.overload")
            versions.append(operator)
            versions.sort(key=lambda version: version.since)
            return operator

        return define(function) if function else define

    def find(self, name: str, version: int) -> Operator | None:
        suitable = [operator for operator in self.operators.get(name, ()) if operator.since <= version]
        return suitable[-1] if suitable else None
