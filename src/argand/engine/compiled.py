"""What compiling a graph leaves: one value, which a session runs, the disk cache keeps and `build` ships."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from argand.cpu.artifact import Artifact
from argand.cpu.cache import Cache
from argand.engine.signatures import Signature
from argand.lower.cut import Cut
from argand.model.graph import Graph
from argand.program.backend import on_host
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.files import Stamp
from argand.types.specs import Spec

if TYPE_CHECKING:
    from argand.program.builder import Hosting
    from argand.program.graph import Program

_LISTED_PLANS, RECALLED_PLANS = 256, 128
"""How many of a graph's plans the cache lists, and how many of those a process takes up."""


@dataclass(frozen=True)
class Interface:
    """The types of what a graph takes and gives, by name and in order."""

    inputs: Mapping[str, Spec | None]
    outputs: Mapping[str, Spec | None]

    @classmethod
    def of(cls, graph: Graph) -> Interface:
        """As the graph declares it. What a subgraph captures follows its inputs."""
        sides = (*graph.inputs, *graph.captures), graph.outputs
        return cls(*({name: graph.specs.get(name) for name in names} for names in sides))


@dataclass(eq=False)
class Plan:
    """How to run the graph on the inputs that fit a signature, unless a guard fails."""

    signature: Signature
    cut: Cut = field(default_factory=Cut)
    artifact: Artifact | None = None
    """Its machine code and constants, once they are made or read. A device's plans have none."""
    stored: str = field(default="", kw_only=True)
    """Its name in the disk cache, if it is there."""


P = TypeVar("P", bound=Plan)


@dataclass(frozen=True)
class Compiled(Generic[P]):
    interface: Interface
    plans: list[P]

    @property
    def weights(self) -> list[Array]:
        """The plans' constants, in blocks of bytes. One that several plans share is listed once."""
        blocks = (block for plan in self.plans if plan.artifact for block in plan.artifact.blocks)
        return list({id(block): block for block in blocks}.values())


def lowered(
    graph: Graph,
    interface: Interface,
    signature: Signature,
    sizes: Mapping[str, Any],
    example: Sequence[Any],
    least: int = 0,
    frugal: bool = False,
    hosting: Hosting | None = None,
) -> tuple[Program, Cut]:
    """The graph for inputs of a signature, whose open sizes start at `least`.

    `sizes` has a likely value for each of those, and what runs have shown of the sizes that depend on data.
    The `example` has a value for each input. Only its small integers count, and only as hints.
    """
    from argand.lower import lower
    from argand.program.builder import SMALL
    from argand.program.graph import Value
    from argand.types import dims

    values, samples = {}, {}
    for name, form, x in zip(interface.inputs, signature, example):
        if form:
            shape = tuple(
                n if isinstance(n, int) else dims.Symbol.of_input(n, sizes[n], least).dim for n in form[1]
            )
            values[name] = Value(dtypes.from_onnx(form[0]), shape)
            if x.dtype.kind in "iu" and x.size <= SMALL and x.shape == tuple(map(dims.actual, shape)):
                samples[name] = on_host(x)
    return lower(graph, values, samples, sizes, frugal, hosting=hosting)


class Shelf(NamedTuple):
    """Where the disk cache keeps one graph's plans. `identity` is a digest of the graph.

    Nothing is kept if that is empty, or once a file has changed that the graph's constants are `mapped` from.
    """

    cache: Cache | None
    identity: str
    mapped: Sequence[Stamp]

    def plans(self, most: int) -> list[Plan]:
        """Those that it lists, in order of age and without their artifacts."""
        return [
            Plan(tuple(form and (form[0], tuple(form[1])) for form in signature), Cut(**cut), stored=name)
            for name, (signature, cut) in _ends(self._listed(), most).items()
        ]

    def read(self, plan: Plan) -> Artifact | None:
        """The artifact of a plan that it lists, if that is still there and whole. If not, the plan goes."""
        if not (self.cache and plan.stored):
            return None
        if not (artifact := self.cache.read(plan.stored)) and plan.stored in (listed := self._listed()):
            del listed[plan.stored]
            self.cache.write_note(self.identity, listed)
        return artifact

    def keep(self, plan: Plan, is_preferred: bool = False) -> None:
        """List a plan. Two processes that do so at the same instant may lose one, which costs only time.

        Of the plans with one signature the oldest is tried first, so one that is preferred goes ahead.
        """
        if not (self.cache and self.identity and all(stamp.holds() for stamp in self.mapped)):
            return
        note = [plan.signature, dataclasses.asdict(plan.cut)]
        artifact = plan.artifact
        name = hashlib.sha256(
            ascii((self.identity, note)).encode() + (artifact.code if artifact else b"")
        ).hexdigest()
        is_whole = not artifact or self.cache.write(name, artifact)
        listed = ({name: note} if is_preferred else {}) | self._listed() | {name: note}
        if is_whole and self.cache.write_note(self.identity, _ends(listed, _LISTED_PLANS)):
            plan.stored = name

    def _listed(self) -> dict[str, Any]:
        return (self.cache and self.identity and self.cache.note(self.identity)) or {}


def _ends(listed: dict[str, Any], most: int) -> dict[str, Any]:
    """The oldest plans are the most general, and the newest the most likely to be wanted again."""
    items = list(listed.items())
    del items[(most + 1) // 2 : max(len(items) - most // 2, 0)]
    return dict(items)
