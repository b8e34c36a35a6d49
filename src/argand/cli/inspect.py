"""`argand inspect`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from argand.cli import options, terminal
from argand.cli.measure import duration
from argand.cli.random_feeds import example_feeds
from argand.model import read_model

_SOURCES = {"file": "recorded in the file", "names": "found by name", "guess": "a guess from the data flow"}
_MOST_ROWS = 10
_MOST_NODES = 3


def inspect(
    model: options.ModelPath,
    arguments: options.Inputs = None,
    shapes: options.Shapes = None,
    run: Annotated[bool, typer.Option(help="Compile and time the model.")] = True,
    ops: options.Ops = None,
    threads: options.Threads = 0,
    as_json: options.AsJson = False,
) -> None:
    """Show a model's signature, state and operators, what runs natively, and where the time goes.

    Inputs that are not given are random.
    """
    from argand.deploy.summary import summarise

    feeds = example_feeds(model, arguments, shapes, ops) if run else None
    with terminal.spinner(f"Inspecting {model.name}"):
        summary = summarise(read_model(model), options.domains(ops), feeds, threads, run)
    if as_json:
        terminal.document(summary)
        return
    _show_file(model.name, summary)
    _show_signature(summary)
    terminal.say("", "Operators")
    rows = [
        (
            f"{row['domain']}::{row['name']}".removeprefix("ai.onnx::"),
            row["version"],
            row["count"],
            row["form"],
        )
        for row in summary["operators"]
    ]
    terminal.table(["Name", "Version", "Nodes", "Form"], rows)
    if summary["execution"]:
        _show_execution(summary["execution"])
    if summary["problem"]:
        terminal.say("", f"It was not run: {summary['problem']}")


def _show_file(name: str, summary: dict[str, Any]) -> None:
    opsets = ", ".join(f"{domain} {version}" for domain, version in summary["opsets"].items())
    nodes = sum(row["count"] for row in summary["operators"])
    terminal.say(
        f"{name}, by {summary['producer'] or 'an unnamed producer'}: IR {summary['ir_version']}, {opsets}"
    )
    terminal.say(
        f"{nodes:,} nodes, {summary['functions']} functions, "
        f"{summary['parameters']:,} parameters in {summary['bytes'] / 1e6:.3g} MB"
    )


def _show_signature(summary: dict[str, Any]) -> None:
    arguments, result = (summary["signature"][part] for part in ("arguments", "result"))
    terminal.say("", "Arguments", *_branches(arguments, ""))
    terminal.say(f"Result: {_label('', result)}", *_branches(result, ""))
    if summary["state"]:
        terminal.say("", f"State, {_SOURCES[summary['state'][0]['source']]}")
        for pair in summary["state"]:
            terminal.say(f"  {pair['input']} <- {pair['output']}")


def _branches(tree: dict[str, Any], indent: str) -> Iterator[str]:
    entries = tree.get("entries", {})
    for at, (key, entry) in enumerate(entries.items(), 1):
        joint, below = ("`-- ", "    ") if at == len(entries) else ("|-- ", "|   ")
        yield f"{indent}{joint}{key}: {_label(key, entry)}"
        yield from _branches(entry, indent + below)


def _label(key: str, tree: dict[str, Any]) -> str:
    if tree["kind"] == "value":
        notes = [*["complex, as pairs"] * tree["complex"], *[f"named {tree['name']}"] * (tree["name"] != key)]
        return tree["type"] + (f" ({'; '.join(notes)})" if notes else "")
    return f"fixed at {tree['value']}" if tree["kind"] == "constant" and "value" in tree else tree["kind"]


def _show_execution(execution: dict[str, Any]) -> None:
    kernels, on_numpy, total = execution["kernels"], execution["numpy"], execution["seconds"]
    inputs = ", ".join(f"{name} {form}" for name, form in execution["inputs"].items())
    terminal.say(
        "", f"A run takes {duration(total)} on {inputs or 'no input'}. Threads: {execution['threads']}."
    )
    terminal.say(f"Native kernels: {len(kernels)}. Nodes on NumPy: {len(on_numpy) or 'none'}.")
    for each in on_numpy[:_MOST_ROWS]:
        terminal.say(f"  {each['node']}: {each['reason']}")
    parts = [(each["seconds"], each["what"], _named(each["nodes"])) for each in kernels[:_MOST_ROWS]]
    if others := kernels[_MOST_ROWS:]:
        parts.append((sum(each["seconds"] for each in others), f"{len(others)} other kernels", ""))
    rest = max(total - sum(each["seconds"] for each in kernels), 0)
    parts.append((rest, "NumPy nodes and the call itself" if on_numpy else "the call itself", ""))
    rows = [(f"{seconds / total:.0%}", duration(seconds), what, nodes) for seconds, what, nodes in parts]
    terminal.table(["Share", "Time", "Work", "Nodes"], rows)


def _named(nodes: list[str]) -> str:
    shown, rest = ", ".join(nodes[:_MOST_NODES]), nodes[_MOST_NODES:]
    return f"{shown} and {len(rest)} more" if rest else shown
