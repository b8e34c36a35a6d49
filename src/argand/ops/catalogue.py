"""Finding the operator that a node names."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Iterable
from pathlib import Path

from argand.ops.domains import BUILT_IN
from argand.ops.operator import Domain, Operator


@functools.cache
def built_in_domains() -> tuple[Domain, ...]:
    """The built-in domains, filled by importing every module of every family."""
    for family in pkgutil.iter_modules([str(Path(__file__).parent)], "argand.ops."):
        if family.ispkg:
            for module in pkgutil.iter_modules(importlib.import_module(family.name).__path__):
                importlib.import_module(f"{family.name}.{module.name}")
    return BUILT_IN


class Catalogue:
    """The operators of one session. A user's come first, and so may override a built-in one."""

    def __init__(self, domains: Iterable[Domain] = ()) -> None:
        self.domains = (*domains, *built_in_domains())

    def find(self, domain: str, name: str, version: int) -> Operator | None:
        found = (candidate.find(name, version) for candidate in self.domains if candidate.name == domain)
        return next(filter(None, found), None)

    def names(self, domain: str) -> set[str]:
        return {
            name for candidate in self.domains if candidate.name == domain for name in candidate.operators
        }
