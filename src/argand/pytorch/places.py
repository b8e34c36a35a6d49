"""Finding the line of the user's source that a node, an error or an assumption comes from."""

from __future__ import annotations

import linecache
import re
import sysconfig
import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path

import torch

ANNOTATION = "argand.place"

_CAPTURE_ENTRY = torch.export.__file__
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[1])
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


@dataclass(frozen=True)
class Place:
    file: str
    line: int

    @property
    def brief(self) -> str:
        """For the exported file, which should not tell of the user's folders."""
        return f"{Path(self.file).name}:{self.line}"

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()


def quoted(place: Place | None) -> str:
    """The lines of a message that show a place."""
    return f"\n    {place.file}:{place.line}\n    {place.source}".rstrip() if place else ""


def current() -> Place | None:
    """The line of the module that is being captured."""
    frames = takewhile(
        lambda entry: entry[0].f_code.co_filename != _CAPTURE_ENTRY, traceback.walk_stack(None)
    )
    return _first(Place(frame.f_code.co_filename, line) for frame, line in frames)


def of_node(node: torch.fx.Node) -> Place | None:
    """The line that `current` gave for a node, or else the last that PyTorch recorded."""
    recorded = [Place(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    return node.meta.get("custom", {}).get(ANNOTATION) or _first(reversed(recorded))


def of_frames(frames: Sequence[traceback.FrameSummary]) -> Place | None:
    return _first(Place(frame.filename, frame.lineno or 0) for frame in reversed(frames))


def _first(places: Iterable[Place]) -> Place | None:
    return next((place for place in places if _is_users(place.file)), None)


@cache
def _is_users(file: str) -> bool:
    path = Path(file)
    standard = path.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in path.parts
    generated = file.startswith(("<eval_with_key>", "<frozen", "<string>"))
    return not (standard or generated or any(map(path.is_relative_to, _LIBRARIES)))
