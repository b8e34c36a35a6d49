"""Finding the operator that a node names."""

from __future__ import annotations

import contextlib
import functools
import importlib
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from argand.ops.annotations import NodeInfo
from argand.ops.domains import BUILT_IN
from argand.ops.framework.call import Call
from argand.ops.framework.custom import CustomCall
from argand.ops.framework.kernel import Mismatch, OtherTypes
from argand.ops.framework.operator import Domain, Operator
from argand.types.errors import InvalidArgument
from argand.types.specs import Spec, dtype_of


@functools.cache
def built_in_domains() -> tuple[Domain, ...]:
    """The built-in domains, filled by importing every module of every family."""
    for family in pkgutil.iter_modules([str(Path(__file__).parent)], "argand.ops."):
        if family.ispkg and family.name != "argand.ops.framework":
            for module in pkgutil.iter_modules(importlib.import_module(family.name).__path__):  # noqa: TID251
                importlib.import_module(f"{family.name}.{module.name}")  # noqa: TID251
    return BUILT_IN


class Catalogue:
    """The operators of one session. A user's come first, and so may override a built-in one."""

    def __init__(self, domains: Iterable[Domain] | None = None) -> None:
        given = (domains,) if isinstance(domains, Domain | Operator | str) else tuple(domains or ())
        for domain in given:
            if not isinstance(domain, Domain):
                raise InvalidArgument(f"`ops` is a list of argand.Domain objects, and {domain!r} is not one")
        self.domains: tuple[Any, ...] = (*dict.fromkeys(given), *built_in_domains())

    def find(self, domain: str, name: str, version: int) -> Operator | None:
        return next(iter(self._find_all(domain, name, version)), None)

    def _find_all(self, domain: str, name: str, version: int) -> list[Operator]:
        # As in ORT, a model that forgets to import a user's domain gets its newest version.
        found = (
            candidate.find(name, version or (0 if candidate.built_in else candidate.newest))
            for candidate in self.domains
            if candidate.name == domain
        )
        return [operator for operator in found if operator]

    def names(self, domain: str) -> set[str]:
        return {
            name for candidate in self.domains if candidate.name == domain for name in candidate.operators
        }

    def call(
        self,
        first: Operator,
        attributes: Mapping[str, Any],
        node: NodeInfo,
        inputs: Mapping[int, Spec | None],
    ) -> tuple[Call, list[Spec | None]]:
        """A node's call, and the types of its outputs, given the operator that `find` gave for it.

        An operator overrides a later one of its name only for the types that it takes.
        """
        return _first_that_suits(
            self._find_all(first.domain.name, first.name, node.version), attributes, node, inputs
        )


def _first_that_suits(
    operators: Sequence[Operator],
    attributes: Mapping[str, Any],
    node: NodeInfo,
    inputs: Mapping[int, Spec | None],
) -> tuple[Call, list[Spec | None]]:
    operator, *overridden = operators
    try:
        _check_version(operator.domain, node.version)
        call = (Call if operator.domain.built_in else CustomCall)(operator, attributes, node)
        outputs = call.settle(inputs)
    except OtherTypes as refusal:
        if not overridden:
            raise
        try:
            return _first_that_suits(overridden, attributes, node, inputs)
        except OtherTypes as other:
            raise OtherTypes(f"{refusal}\nThe operator that it overrides: {other}") from None
    if (
        overridden
        and isinstance(call, CustomCall)
        and any(dtype_of(spec) is None for spec in inputs.values())
    ):
        with contextlib.suppress(Mismatch):
            call.overridden, others = _first_that_suits(overridden, attributes, node, inputs)
            outputs = [spec if spec == other else None for spec, other in zip(outputs, others)]
    return call, outputs


def _check_version(domain: Domain, imported: int) -> None:
    overrides = any(domain.name == built_in.name for built_in in BUILT_IN)
    if domain.version and imported > domain.version and not overrides:
        raise OtherTypes(
            f"the model imports version {imported} of the domain, which is past {domain}. "
            "If the operators mean the same in that version, raise `version`"
        )
