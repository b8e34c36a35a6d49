"""A program as text, a step to a line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from argand.program.elementwise import Map
from argand.program.graph import Block, Program, Step, Value
from argand.program.movement import Region, filling


def show(program: Program) -> str:
    names: dict[Value, str] = {}

    def define(values: Iterable[Value]) -> str:
        return ", ".join(f"{names.setdefault(x, f'v{len(names)}')}: {x}" for x in values)

    def use(x: Value) -> str:
        if x.known is None:
            return names.get(x, "undefined")
        if (number := filling(x)) is not None:
            return f"{number:.8g}" if isinstance(number, float) else str(number)
        return str(x.known.tolist()) if x.known.size <= 4 else f"constant {x}"

    def lines(block: Block, title: str, margin: str) -> Iterator[str]:
        yield f"{margin}{title}({define(block.inputs)}):"
        for step in block.steps:
            call = f"{step.primitive.label}({', '.join([*map(use, step.inputs), *_parameters(step)])})"
            yield f"{margin}  {define(step.outputs)}{' = ' * bool(step.outputs)}{call}{remark([step.origin])}"
            for inner in step.primitive.blocks():
                yield from lines(inner, "block", margin + "    ")
        yield f"{margin}  return {', '.join(map(use, block.outputs))}"

    return "\n".join(lines(program, "program", ""))


def _parameters(step: Step) -> list[str]:
    fields = {} if isinstance(step.primitive, Map) else vars(step.primitive)
    hidden = ("body", "branches", "call", "callee")
    return [f"{name}={_text(x)}" for name, x in fields.items() if x is not None and name not in hidden]


def _text(item: object) -> str:
    if isinstance(item, Region):
        spans = zip(item.starts, item.steps, item.shape)
        return f"[{', '.join(f'{at}:{at + by * n}' + f':{by}' * (by != 1) for at, by, n in spans)}]"
    return f"({', '.join(map(_text, item))})" if isinstance(item, tuple) else str(item)


def remark(origins: Iterable[str]) -> str:
    """Names from a model as a comment. They may hold anything, so odd ones are quoted."""
    listed = ", ".join(name if name.isprintable() else repr(name) for name in origins if name)
    return listed and f"  # {listed}"
