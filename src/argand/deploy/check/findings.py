"""What `check` reports."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from argand.types.text import one_line

Effect: TypeAlias = Literal["refuses", "miscomputes", "warning"]

MEND = "`argand portable`"

_NAMED = 3
"""How many places are named for one cause."""

_EFFECTS: dict[str, Effect] = {"refuses": "refuses", "fails": "miscomputes", "wrong": "miscomputes"}


@dataclass(frozen=True)
class Finding:
    effect: Effect
    """Whether the runtime will not load the model, or loads it and gives no right result, or does."""
    place: str
    cause: str
    cure: str


def effect_of(quirk: str) -> Effect:
    """The effect of an outcome in a release's table of quirks."""
    return _EFFECTS.get(quirk, "warning")


def described(findings: Iterable[Finding]) -> str:
    """One paragraph for each cause."""
    places: dict[tuple[str, str, str], list[str]] = {}
    for finding in findings:
        places.setdefault((finding.effect, finding.cause, finding.cure), []).append(finding.place)
    paragraphs = []
    for (effect, cause, cure), listed in places.items():
        others = f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
        lines = f"{effect}: {', '.join(listed[:_NAMED])}{others}", f"  cause: {cause}", f"  cure:  {cure}"
        paragraphs.append("\n".join(map(one_line, lines)))
    return "\n\n".join(paragraphs)
