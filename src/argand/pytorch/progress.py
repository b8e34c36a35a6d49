"""How far a long export has come."""

from functools import partial

from argand.pytorch.places import Place
from argand.types import progress

showing_progress, begin = partial(progress.showing, "argand.export"), progress.begin


def advance(place: Place | None) -> None:
    """Tell which line of the module the stage has come to."""
    progress.advance(place.brief if place else "")
