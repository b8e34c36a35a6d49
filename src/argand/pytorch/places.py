"""Finding the line of the user's source that a node, an error or an assumption comes from."""

from __future__ import annotations

import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import FrameType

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


def frames() -> Iterator[FrameType]:
    """Those of the module that is being captured, and of what it has called, from the innermost out."""
    stack = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return takewhile(lambda frame: frame.f_code.co_filename != _CAPTURE_ENTRY, stack)


def users_frame(among: Iterable[FrameType] | None = None) -> FrameType | None:
    for frame in among or frames():
        # Code that PyTorch makes with `eval` belongs to no module.
        if is_users(frame.f_code.co_filename) and "__name__" in frame.f_globals:
            return frame
    return None


def of_frame(frame: FrameType | None) -> Place | None:
    return frame and Place(frame.f_code.co_filename, frame.f_lineno)


def current() -> Place | None:
    """The line of the module that is being captured."""
    return of_frame(users_frame())


def of_node(node: torch.fx.Node) -> Place | None:
    """The line that `current` gave for a node, or else the last that PyTorch recorded."""
    recorded = [Place(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]
    users = (place for place in reversed(recorded) if is_users(place.file) and place.file != "<string>")
    return node.meta.get("custom", {}).get(ANNOTATION) or next(users, None)


def of_error(error: BaseException) -> Place | None:
    lines = dict(traceback.walk_tb(error.__traceback__))
    frame = users_frame(frames_of(error))
    return frame and Place(frame.f_code.co_filename, lines[frame])


def frames_of(error: BaseException) -> list[FrameType]:
    """Those that an error has passed through, from the innermost out."""
    return [frame for frame, _ in traceback.walk_tb(error.__traceback__)][::-1]


@cache
def is_users(file: str) -> bool:
    path = Path(file)
    standard = path.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in path.parts
    generated = file.startswith(("<eval_with_key>", "<frozen"))
    return not (standard or generated or any(map(path.is_relative_to, _LIBRARIES)))
