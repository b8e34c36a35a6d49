"""Write docs/operators.md from Argand's catalogue and the installed ONNX's schemas. Run by `make docs`."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx.defs import OpSchema

from argand.ops import Operator
from argand.ops.catalogue import Catalogue
from argand.ops.framework.patterns import SequencePattern, TensorPattern
from argand.types import dtypes

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
INTRODUCTION = Path(__file__).with_name("operators_introduction.md")
DOMAINS = ("", "ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training", "com.microsoft", "ai.argand")

# These are resolved when a model is loaded, and have neither a kernel nor a function body.
AT_LOAD = {("", "Constant"): "constant", ("ai.onnx.preview.training", "Gradient"): "expanded"}

_NAMES = [dtypes.name(dtype) for dtype in dtypes.ALL]
_NARROW = [dtype for dtype in dtypes.ALL if dtype.isbuiltin != 1 and dtype != dtypes.BFLOAT16]
_GROUPS = {
    "any": set(_NAMES),
    "floats": {"float16", "bfloat16", "float32", "float64"},
    "integers": {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "complex": {"complex64", "complex128"},
    "narrow floats": {dtypes.name(dtype) for dtype in _NARROW if dtypes.is_float(dtype)},
    "narrow integers": {dtypes.name(dtype) for dtype in _NARROW if dtypes.is_integer(dtype)},
}
_CATALOGUE = Catalogue()


def schemas(domain: str) -> dict[str, list[OpSchema]]:
    """Each operator that ONNX defines in a domain, with its versions, oldest first."""
    found = (schema for schema in onnx.defs.get_all_schemas_with_history() if schema.domain == domain)
    ordered = sorted(found, key=lambda schema: (schema.name, schema.since_version))
    return {name: list(group) for name, group in itertools.groupby(ordered, lambda schema: schema.name)}


def how_it_runs(domain: str, name: str, version: int, schema: OpSchema | None) -> str | None:
    if operator := _CATALOGUE.find(domain, name, version):
        return "native" if operator.lowering else "NumPy"
    if schema and (schema.has_function or schema.has_context_dependent_function):
        return "function body"
    return AT_LOAD.get((domain, name))


def _kernel_dtypes(operator: Operator) -> set[str]:
    patterns = [(kernel.inputs or kernel.outputs)[0].pattern for kernel in operator.kernels]
    patterns = [pattern.element if isinstance(pattern, SequencePattern) else pattern for pattern in patterns]
    if not all(isinstance(pattern, TensorPattern) for pattern in patterns):
        return set(_NAMES)
    return {dtypes.name(dtype) for pattern in patterns for dtype in pattern.element.allowed}


def _schema_dtypes(schema: OpSchema) -> set[str]:
    allowed = (schema.inputs or schema.outputs)[0].types
    return {dtypes.name(dtype) for dtype in dtypes.ALL if f"tensor({dtypes.onnx_name(dtype)})" in allowed}


def _grouped(names: set[str]) -> str:
    words = []
    for word, group in _GROUPS.items():
        if group <= names:
            words.append(word)
            names = names - group
    return ", ".join([*words, *(name for name in _NAMES if name in names)])


def _first_version(domain: str, name: str) -> int:
    defined = (each.operators.get(name, ()) for each in _CATALOGUE.domains if each.name == domain)
    return min((operator.since for operators in defined for operator in operators), default=1)


def _rows(domain: str) -> Iterator[str]:
    known = schemas(domain)
    for name in sorted(known.keys() | _CATALOGUE.names(domain)):
        versions = {schema.since_version: schema for schema in known.get(name, ())}
        versions = versions or {_first_version(domain, name): None}
        ways = {at: way for at, schema in versions.items() if (way := how_it_runs(domain, name, at, schema))}
        newest = max(versions)
        operator = _CATALOGUE.find(domain, name, newest)
        types = _kernel_dtypes(operator) if operator else _schema_dtypes(versions[newest])
        runs = ", ".join(dict.fromkeys(reversed(ways.values()))) or "not supported"
        yield f"| {name} | {', '.join(map(str, ways))} | {runs} | {_grouped(types)} |"


def page() -> str:
    lines = [INTRODUCTION.read_text().rstrip()]
    for domain in DOMAINS:
        lines += [
            "",
            f"## {domain or 'ai.onnx'}",
            "",
            "| Operator | Versions | Runs as | Dtypes |",
            "|---|---|---|---|",
        ]
        lines += _rows(domain)
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
