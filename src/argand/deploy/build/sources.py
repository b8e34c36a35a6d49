"""Filling in the templates. Text from a model reaches them only through `names`."""

from __future__ import annotations

import functools
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from argand.cpu.artifact import Manifest
from argand.cpu.runtime.systems import system_for
from argand.cpu.runtime.workspace import MOST_THREADS, CallWord, Pool, Status, Word
from argand.deploy.build.hosted import Hosted, with_needs
from argand.deploy.build.interface import Api, Carried, LibraryPort
from argand.deploy.build.names import literal
from argand.deploy.build.processors import FEATURE_WORDS, Kind
from argand.deploy.build.signals import Signal, Signals
from argand.deploy.build.toolchain import CUSTOMS
from argand.engine import checks
from argand.engine.ahead import WholePlan
from argand.llvm.targets import system_of
from argand.model.timing import LENGTH, TOTAL
from argand.program.allocation import ALIGNMENT
from argand.types import dims, dtypes
from argand.types.dims import Condition, Symbolic

TEMPLATES = Path(__file__).with_name("templates")

_ELEMENTS = {
    **{"bool": "bool", "float16": "Float16", "bfloat16": "BFloat16", "float32": "float", "float64": "double"},
    **{"complex64": "std::complex<float>", "complex128": "std::complex<double>"},
}

_LONGEST_FORMULA = 48
_LONGEST_MESSAGE = 400


@dataclass(frozen=True)
class Sources:
    """All that the templates are given, as `library`."""

    name: str
    kinds: Sequence[Kind]
    api: Api
    plans: Sequence[WholePlan]
    """Those of each kind of processor in turn."""
    constants: Sequence[Sequence[int]]
    """For each plan, where each of its constants is among the weights."""
    initial: Sequence[int | None]
    """Where the first value of each state is among the weights, unless it is zero."""
    tolerances: Sequence[float]
    """For each output."""
    signals: Signals | None
    flushes_denormals: bool
    hosted: Hosted | None = None

    def write(self, template: str, path: Path, **values: object) -> None:
        values |= {"library": self, "name": self.name, "NAME": self.name.upper(), **vars(self.api)}
        values |= {"signals": self.signals, "system": self.system, "hosted": self.hosted}
        values["customs"] = with_needs(CUSTOMS[self.system]) if self.hosted else CUSTOMS[self.system]
        path.write_text(_environment().get_template(template).render(values), "ascii", newline="\n")

    @property
    def cpu(self) -> str:
        return ",".join(kind.name for kind in self.kinds)

    @property
    def system(self) -> str:
        return system_of(self.kinds[0].target)

    @property
    def fingerprint(self) -> int:
        """Tells a module whether a file of WebAssembly has the interface that it describes."""
        ports = [(port.name, self.summary(port)) for port in (*self.api.inputs, *self.api.outputs)]
        pairs = [(pair.input, pair.output) for pair in self.api.state]
        signals = self.signals and (self.signals.timing, [each.shape for each in self.signals.inputs])
        return zlib.crc32(ascii((ports, pairs, signals)).encode()) >> 1

    @property
    def most_bytes(self) -> int:
        return system_for(self.kinds[0].target).most_bytes

    def view(self, port: LibraryPort) -> str:
        """Its type in C++."""
        return f"View<{_element(port, 'c++')}, {len(port.shape)}>"

    def pointers(self, language: str, with_inputs: bool) -> str:
        """The parameters for a block of each signal, with a comma after each."""
        assert self.signals
        inputs = [each.port for each in self.signals.inputs if with_inputs]
        outputs = [each.port for each in self.signals.outputs]
        taken = [f"const {_element(port, language)} *in_{port.identifier}, " for port in inputs]
        return "".join(
            [*taken, *(f"{_element(port, language)} *out_{port.identifier}, " for port in outputs)]
        )

    def block_shape(self, signal: Signal) -> str:
        sizes = ("time" if axis == signal.track.axis else str(n) for axis, n in enumerate(signal.shape))
        return f"[{', '.join(sizes)}]"

    def place_of(self, name: str) -> int:
        return [port.name for port in self.api.inputs].index(name)

    def homes(self, plan: WholePlan) -> list[str]:
        """Where a plan leaves each output."""
        manifest = _manifest(plan)
        donated = {output for _, output, *_ in manifest.donations}
        return [
            "DONATED" if place in donated else "EXTERNAL" if port["external"] else "INTERNAL"
            for place, port in enumerate(manifest.outputs[: len(self.api.outputs)])
        ]

    def donations(self, plan: WholePlan) -> list[tuple[str | int, ...]]:
        """The fields of a `struct donation` for each state."""
        manifest, fields = _manifest(plan), {}
        for place, _, axis, extra in manifest.donations:
            words = Word.PORTS + len(manifest.inputs) + extra, manifest.shape_word(extra)
            fields[place] = ("JOURNALLED", 0, *words) if axis is None else ("IN_A_RING", axis, *words)
        return [fields.get(pair.input, ("COPIED",)) for pair in self.api.state]

    def is_donated(self, pair: Carried) -> bool:
        return any(place == pair.input for plan in self.plans for place, *_ in _manifest(plan).donations)

    def shape(self, port: LibraryPort) -> list[int | str]:
        """In numbers, and for the sizes that vary, in what people call them."""
        if any(port is each for each in self.api.inputs):
            return [self.api.labels[size] if isinstance(size, str) else size for size in port.shape]
        return [self._output_size(self.api.outputs.index(port), axis) for axis in range(len(port.shape))]

    def summary(self, port: LibraryPort) -> str:
        return f"{dtypes.name(port.dtype)}[{', '.join(map(str, self.shape(port)))}]"

    def _output_size(self, place: int, axis: int) -> int | str:
        """The formula of the most open plan, if it holds for what each of the others was made for."""
        plans = sorted(self.plans, key=lambda plan: len(plan.fixed))
        sizes = [plan.program.outputs[place].shape[axis] for plan in plans]
        if any(symbol.key not in self.api.labels for symbol in dims.symbols(*sizes)):
            return "?"
        if any(dims.evaluate(sizes[0], plan.sizes) != dims.hint(size) for plan, size in zip(plans, sizes)):
            return "?"
        if isinstance(sizes[0], int):
            return sizes[0] if dims.is_static(sizes) else "?"
        return formula if len(formula := self._spelt(sizes[0])) <= _LONGEST_FORMULA else "?"

    def _spelt(self, dim: dims.Dim) -> str:
        """With sizes as people call them."""
        names = {x: self.api.labels.get(x.key, f"data_size_{x.key[1:]}") for x in dims.symbols(dim)}
        return dims.spelt(dim, names)

    def _condition(self, guard: Condition) -> str:
        """With no negative term on either side: `length >= 257`."""
        left = sum(Symbolic({atoms: n}) if atoms else n for atoms, n in guard.dim.terms.items() if n > 0)
        sides = [self._spelt(side) for side in (left, left - guard.dim)]
        if guard.relation != ">=":
            sides.sort(key=lambda side: (side.isdecimal(), side))
        elif sides[0].isdecimal():
            return " <= ".join(sides[::-1])
        return f" {guard.relation} ".join(sides)

    def served(self) -> list[str]:
        """The sizes that each plan takes, of those that the model does."""
        return list(dict.fromkeys(map(self._served, self.plans)))

    def _served(self, plan: WholePlan) -> str:
        labels = self.api.labels
        known = {symbol: size for symbol, size in plan.tied.items() if symbol in labels}
        sizes = [f"{label} = {known[s]}" if s in known else f"any {label}" for s, label in labels.items()]
        guards = dict.fromkeys(
            self._condition(guard)
            for guard in checks.guards(plan.program)
            if not all(symbol.key in known for symbol in dims.symbols(guard.dim))
        )
        conditions = f", if {' and '.join(guards)}" if guards else ""
        if len(conditions) > 2 * _LONGEST_FORMULA:
            near = ", ".join(f"{label} = {plan.sizes[s]}" for s, label in labels.items() if s not in known)
            conditions = f", under {len(guards)} conditions, which hold at {near or 'the examples'}"
        return (", ".join(sizes) or "the declared shapes") + conditions

    def failures(self, plan: WholePlan) -> list[str]:
        """What to say when each of a plan's checks fails."""
        guards = {str(guard): self._condition(guard) for guard in checks.guards(plan.program)}
        return [
            f"node {node[:_LONGEST_MESSAGE]!r} was planned for {guards[message][:_LONGEST_MESSAGE]}"
            if message in guards
            else f"node {node[:_LONGEST_MESSAGE]!r}: {message[:_LONGEST_MESSAGE]}"
            for node, message in _manifest(plan).checks
        ]


def _manifest(plan: WholePlan) -> Manifest:
    assert plan.artifact
    return plan.artifact.manifest


def _element(port: LibraryPort, language: str) -> str:
    """C is given the types that only C++ has a name for as `void`."""
    name = _ELEMENTS.get(port.dtype.name, f"{port.dtype.name}_t")
    return name if language == "c++" or name in ("float", "double") or name.endswith("_t") else "void"


@functools.cache
def _environment() -> jinja2.Environment:
    """Double braces are C's own, so values stand between at signs."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        variable_start_string="@",
        variable_end_string="@",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"literal": literal, "json": json.dumps}
    environment.globals |= {"LENGTH": LENGTH, "TOTAL": TOTAL}
    environment.globals["CONSTANTS"] = {
        "ALIGNMENT": ALIGNMENT,
        "FEATURE_WORDS": FEATURE_WORDS,
        "LARGEST_SIZE": dims.LARGEST,
        "MOST_THREADS": MOST_THREADS,
        "POOL_WORDS": int(Pool.SIZE),
        "POOL_EXECUTOR": int(Pool.EXECUTOR),
        "POOL_EXECUTOR_CONTEXT": int(Pool.EXECUTOR_CONTEXT),
        **{f"STATUS_{status.name}": int(status) for status in Status},
        **{f"CALL_{word.name}": int(word) for word in CallWord},
        **{f"WORD_{word.name}": int(word) for word in Word},
    }
    return environment
