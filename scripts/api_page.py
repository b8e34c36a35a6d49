"""Write docs/api.md from the signatures and docstrings of the public names. Run by `make docs`."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import Any

import argand

PAGE = Path(__file__).parents[1] / "docs" / "api.md"

INTRODUCTION = """# API reference

Public are the names on this page, `argand.native` ([its functions](custom-operators.md#a-native-form)),
`argand.ray.map_model` ([its arguments](ray.md)) and `argand.backend`. Programs that use only these keep
working in later releases. Options are in [the list of settings](settings.md)."""

# For each section: the page that teaches it, and its names.
SECTIONS = {
    "Running": (
        "running.md",
        "InferenceSession InferenceSession.run InferenceSession.__call__ InferenceSession.run_async "
        "InferenceSession.explain OrtValue.from_sequence OrtValue.from_map OrtValue.value install",
    ),
    "Streams": (
        "streaming.md",
        "InferenceSession.stream Stream Stream.__call__ Stream.run Stream.state Stream.pairs Stream.inputs "
        "Stream.outputs Stream.reset Stream.fork Stream.save Stream.restore annotate",
    ),
    "From offline to live": ("streamable.md", "streamable Stream.push Stream.flush Stream.latency"),
    "Exporting": ("exporting.md", "export"),
    "Deploying": ("deploying.md", "portable"),
    "Building a library": ("building.md", "build"),
    "Custom operators": (
        "custom-operators.md",
        "Domain Domain.op Tensor TensorSpec NodeInfo State Subgraph check_operator",
    ),
}


def _entry(path: str) -> str:
    thing: Any = argand
    for name in path.split("."):
        thing = getattr(thing, name)
    title = (
        path.replace("InferenceSession.", "session.").replace("Stream.", "stream.").removesuffix(".__call__")
    )
    is_made_by_users = inspect.isfunction(thing) or path in ("InferenceSession", "Domain", "TensorSpec")
    call = _parameters(thing) if is_made_by_users else ""
    text, _, arguments = (inspect.getdoc(thing) or "").partition("\n\nArgs:\n")
    listed = re.sub(r"^    ([\w, ]+):", r"- `\1`:", arguments, flags=re.MULTILINE).replace(
        "\n        ", "\n  "
    )
    return "\n\n".join(filter(None, [f"### `{title}{call}`", text, listed]))


def _parameters(function: Any) -> str:
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    return str(signature.replace(parameters=bare, return_annotation=signature.empty))


def page() -> str:
    parts, described = [INTRODUCTION], {"native"}
    for title, (guide, names) in SECTIONS.items():
        parts += [f"## {title}", f"See [the guide]({guide}).", *map(_entry, names.split())]
        described |= set(names.split())
    public = {name: getattr(argand, name) for name in argand.__all__}
    errors = {
        name: kind for name, kind in public.items() if isinstance(kind, type) and issubclass(kind, Exception)
    }
    rows = (f"| `{name}` | {' '.join(kind.__doc__.split())} |" for name, kind in errors.items())
    parts += ["## Errors", "\n".join(["| Error | Meaning |", "|---|---|", *rows])]
    methods = [name for name in dir(argand.InferenceSession) if f"InferenceSession.{name}" not in described]
    parts += [
        "## As in ONNX Runtime",
        "These have ONNX Runtime's meaning, but for [the listed differences](from-onnxruntime.md).",
        _names("In the package", sorted(public.keys() - described - errors.keys())),
        _names("On a session", [name for name in methods if not name.startswith("_")]),
    ]
    return "\n\n".join(parts) + "\n"


def _names(label: str, names: list[str]) -> str:
    return textwrap.fill(
        f"- {label}: {', '.join(f'`{name}`' for name in names)}.", 116, subsequent_indent="  "
    )


if __name__ == "__main__":
    PAGE.write_text(page())
