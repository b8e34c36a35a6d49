"""A schedule as text. Kernels are printed from their fields, so a new kind needs nothing here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from argand.program.printer import remark
from argand.schedule import ir
from argand.types import dims, dtypes
from argand.types.dims import Symbol, Symbolic


class Printer:
    """Numbers the buffers as it meets them, and each kernel's loops by their age."""

    def __init__(self) -> None:
        self.buffers: dict[ir.Buffer, str] = {}
        self._names: dict[Any, str] = {}
        self._shared: list[str] = []
        self._reads: Counter[ir.Expr] = Counter()

    def kernel(self, kernel: ir.Kernel, names: Mapping[Symbol, str] = {}) -> list[str]:
        """A line for each expression that is used twice, and then for each field that is not empty."""
        pieces = list(ir.parts(kernel))
        axes = sorted({part for part in pieces if isinstance(part, Symbol)})
        self._names, self._shared = {**names, **{axis: f"i{n}" for n, axis in enumerate(axes)}}, []
        self._reads = Counter(_operands([kernel, *(part for part in pieces if isinstance(part, ir.Expr))]))
        fields = [f"{name}: {text}" for name, x in vars(kernel).items() if (text := self.text(x, True))]
        return self._shared + fields

    def text(self, item: Any, bare: bool = False) -> str:
        match item:
            case tuple():
                return ("{}" if bare else "({})").format(", ".join(map(self.text, item)))
            case Symbolic():
                return dims.spelt(item, self._names)
            case Symbol():
                return f"{self.text(item.dim)} < {self.text(item.extent)}"
            case ir.Buffer():
                return self.buffers.setdefault(item, f"b{len(self.buffers)}")
            case ir.Store(buffer, offset, value):
                return f"{self.text(buffer)}[{self.text(offset)}] = {self.text(value)}"
            case ir.Kernel():
                fields = (f"{name}: {self.text(x)}" for name, x in vars(item).items())
                return f"{type(item).__name__}({', '.join(fields)})"
            case ir.Expr() if item not in self._names:
                text = self._expression(item)
                if self._reads[item] < 2 or isinstance(item, ir.Number | ir.Position):
                    return text
                self._names[item] = f"t{len(self._shared)}"
                self._shared.append(f"{self._names[item]} = {text}")
        return self._names[item] if isinstance(item, ir.Expr) else str(item)

    def _expression(self, expression: ir.Expr) -> str:
        match expression:
            case ir.Number(value, dtype):
                return f"{value}" if dtype == dtypes.FLOAT32 else f"{dtypes.name(dtype)}({value})"
            case ir.Position(dim):
                return self.text(dim)
            case ir.Load(buffer, offset, _, shift):
                return f"{self.text(buffer)}[{self.text(offset)}{f' + {self.text(shift)}' if shift else ''}]"
            case ir.Apply(function, operands, dtype):
                return f"{dtypes.name(dtype) if function == 'cast' else function}{self.text(operands)}"
        return "result" if expression.dtype == dtypes.FLOAT32 else f"{dtypes.name(expression.dtype)} result"

    def legend(self, buffer: ir.Buffer) -> str:
        kind = "constant " * (buffer.contents is not None) + dtypes.name(buffer.dtype)
        return f"{self.text(buffer)}: {kind}[{buffer.size}]"

    def actions(self, actions: Sequence[ir.Action], margin: str) -> Iterator[str]:
        for action in actions:
            match action:
                case ir.Launch(kernel, origins):
                    yield f"{margin}{type(kernel).__name__}{remark(origins)}"
                    yield from (f"{margin}  {line}" for line in self.kernel(kernel))
                case ir.Verify(check, origin):
                    kind = "guard" if check.message is None else "require"
                    yield f"{margin}{kind} {check.condition}{remark([origin])}"
                case ir.Assign(symbol, value):
                    yield f"{margin}{symbol} = {self.text(value)}"
                case ir.Branch(condition, if_true, if_false):
                    yield f"{margin}if {self.text(condition)}:"
                    yield from self.actions(if_true, margin + "  ")
                    yield f"{margin}else:"
                    yield from self.actions(if_false, margin + "  ")
                case ir.Repeat(index, body, proceed, is_shared):
                    ending = f" while {self.text(proceed)}" if proceed else " on any thread" * is_shared
                    yield f"{margin}for {self.text(index)}{ending}:"
                    yield from self.actions(body, margin + "  ")


def _operands(owners: Sequence[Any]) -> Iterator[ir.Expr]:
    """The expressions that these hold directly, as often as they do."""
    pending = [field for owner in owners for field in vars(owner).values()]
    for item in pending:
        if isinstance(item, ir.Expr):
            yield item
        else:
            pending += item if isinstance(item, tuple) else [item.value] if isinstance(item, ir.Store) else []


def show(schedule: ir.Schedule) -> str:
    printer = Printer()
    sides = schedule.inputs, schedule.outputs
    inputs, outputs = (", ".join(printer.legend(end.buffer) for end in side) for side in sides)
    ends = len(printer.buffers)
    lines = [f"schedule({inputs}) -> {outputs}", *printer.actions(schedule.actions, "  ")]
    for buffer in list(printer.buffers)[ends:]:
        home = " in slot {} at {}".format(*schedule.homes[buffer]) if buffer in schedule.homes else ""
        lines.append(printer.legend(buffer) + home)
    return "\n".join(lines)
