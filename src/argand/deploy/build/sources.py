"""Filling in the templates. Text from a model reaches them only through `names`."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from argand.cpu.runtime.workspace import MOST_THREADS, Pool, Status, Word
from argand.deploy.build.interface import Api, LibraryPort
from argand.deploy.build.names import literal
from argand.engine import checks
from argand.engine.ahead import WholePlan
from argand.program.allocation import ALIGNMENT
from argand.program.target import Target
from argand.types import dims, dtypes, limits
from argand.types.dims import Condition, Symbolic

TEMPLATES = Path(__file__).with_name("templates")

_ELEMENTS = {
    **{"bool": "bool", "float16": "Float16", "bfloat16": "BFloat16", "float32": "float", "float64": "double"},
    **{"complex64": "std::complex<float>", "complex128": "std::complex<double>"},
}

_TESTED_FEATURES = (
    *("sse4.2", "avx", "avx2", "fma", "bmi2", "gfni"),
    *("avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512vbmi", "avx512vbmi2", "avx512vnni"),
)
"""Those of x86 that compilers can ask the processor about."""

_LONGEST_FORMULA = 48
_LONGEST_MESSAGE = 400


@dataclass(frozen=True)
class Sources:
    """All that the templates are given, as `library`."""

    name: str
    cpu: str
    target: Target
    api: Api
    plans: Sequence[WholePlan]
    constants: Sequence[Sequence[int]]
    """For each plan, where each of its constants is among the weights."""
    initial: Sequence[int | None]
    """Where the first value of each state is among the weights, unless it is zero."""
    tolerances: Sequence[float]
    """For each output."""

    def write(self, template: str, path: Path) -> None:
        values = {"library": self, "name": self.name, "NAME": self.name.upper(), **vars(self.api)}
        path.write_text(_environment().get_template(template).render(values), "ascii")

    @property
    def features(self) -> list[str]:
        return list(filter(self.target.has, _TESTED_FEATURES))

    def view(self, port: LibraryPort) -> str:
        """Its type in C++."""
        return f"View<{_ELEMENTS.get(port.dtype.name, f'{port.dtype.name}_t')}, {len(port.shape)}>"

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
        assert plan.artifact
        guards = {str(guard): self._condition(guard) for guard in checks.guards(plan.program)}
        return [
            f"node {node[:_LONGEST_MESSAGE]!r} was planned for {guards[message][:_LONGEST_MESSAGE]}"
            if message in guards
            else f"node {node[:_LONGEST_MESSAGE]!r}: {message[:_LONGEST_MESSAGE]}"
            for node, message in plan.artifact.manifest.checks
        ]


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
    environment.filters["literal"] = literal
    environment.globals["CONSTANTS"] = {
        "ALIGNMENT": ALIGNMENT,
        "LARGEST_SIZE": dims.LARGEST,
        "MOST_BYTES": limits.TENSOR_BYTES,
        "MOST_THREADS": MOST_THREADS,
        "POOL_WORDS": int(Pool.SIZE),
        **{f"STATUS_{status.name}": int(status) for status in Status},
        **{f"WORD_{word.name}": int(word) for word in Word},
    }
    return environment
