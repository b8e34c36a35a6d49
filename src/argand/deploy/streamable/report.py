"""What `argand.streamable` tells of the file that it wrote."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from argand.deploy.streamable.verify import Verdict
from argand.model.timing import Timing
from argand.types.text import one_line

_MOST_CAUSES = 12


@dataclass(frozen=True)
class Report:
    """What `streamable` did. Printing it gives all of it."""

    path: Path
    source: str
    """The tensor in whose elements the latency is counted."""
    timing: Timing
    causes: tuple[tuple[str, int], ...]
    """What makes up the latency, each with its share."""
    state_bytes: int
    """With any open batch taken as 1."""
    verdict: Verdict | None

    @property
    def latency(self) -> int:
        return self.timing.latency

    def __str__(self) -> str:
        timing, source = self.timing, repr(self.source)
        periods, rate = timing.periods or 1, timing.inputs[0].rate
        gives = ", ".join(f"{y.rate * periods} of {y.name!r}" for y in timing.outputs)
        step = f"A step takes {rate * periods} of {source} and gives {gives}"
        lines = [
            f"Wrote {self.path}.",
            f"{step}{'' if timing.periods else ', or any multiple'}.",
            f"The state is {self.state_bytes:,} bytes.",
            f"The latency is {timing.latency} of {source}{':' if self.causes else '.'}",
        ]
        shown = sorted(self.causes, key=lambda cause: -cause[1])[:_MOST_CAUSES]
        lines += (f"{share:>9}  {one_line(cause)}" for cause, share in self.causes if (cause, share) in shown)
        if others := len(self.causes) - len(shown):
            lines.append(f"{timing.latency - sum(share for _, share in shown):>9}  {others} more nodes")
        if timing.longest:
            lines.append(f"It takes no signal longer than {timing.longest}.")
        return "\n".join([*lines, *self._verified()])

    def _verified(self) -> list[str]:
        if not (verdict := self.verdict):
            return ["It was not verified."]
        agreement = f"differs from the original by {verdict.difference:.1e} of the largest value"
        agreement = "equals the original" if not verdict.difference else agreement
        if math.isnan(verdict.difference):
            agreement = "is as long as the original's. It draws random numbers, so values were not compared"
        lines = [
            f"On signals of length {', '.join(map(str, verdict.lengths))}, cut at random, it {agreement}."
        ]
        return lines + [f"Unlike the original, it takes no signal shorter than {verdict.shortest}."] * bool(
            verdict.shortest
        )
