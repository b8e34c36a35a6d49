"""Packages that import each of their names when it is first used, so that a warm start loads no compiler."""

import ast
import functools
import importlib.util
import sys
from collections.abc import Callable
from typing import Any


def on_demand(package: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, for its modules and for what it imports under `if TYPE_CHECKING:`."""

    def fetch(name: str) -> Any:
        home = _homes(package).get(name, package)
        is_plain = name.isidentifier() and not name.startswith("__")
        if home == package and not (is_plain and importlib.util.find_spec(f"{package}.{name}")):
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(f"{home}.{name}" if home == package else home)  # noqa: TID251
        found = vars(sys.modules[package])[name] = module if home == package else getattr(module, name)
        return found

    return fetch


@functools.cache
def _homes(package: str) -> dict[str, str]:
    """The module that each name comes from. Reading the source keeps one list, which the linters check."""
    with open(str(sys.modules[package].__file__), "rb") as file:
        blocks = [each.body for each in ast.parse(file.read()).body if isinstance(each, ast.If)]
    imports = (each for block in blocks for each in block if isinstance(each, ast.ImportFrom))
    return {alias.name: str(each.module) for each in imports for alias in each.names}
