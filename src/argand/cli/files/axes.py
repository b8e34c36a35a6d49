"""What the names of an input's axes say of them."""

import re
from collections.abc import Sequence
from typing import Literal

from argand.types.specs import DeclaredDim

_WORDS = {
    "batch": {"batch", "batchsize", "b", "bs"},
    "channels": {"channel", "channels", "nchannels", "chan", "chans", "ch", "c", "mics", "microphones"},
    "time": {
        "sample",
        "samples",
        "nsamples",
        "time",
        "timesteps",
        "length",
        "len",
        "frames",
        "duration",
        "t",
    },
}


def axes_named(role: Literal["batch", "channels", "time"], shape: Sequence[DeclaredDim]) -> list[int]:
    """The axes whose names have a word for this role, as `num_samples` and `nChannels` do."""
    return [axis for axis, size in enumerate(shape) if isinstance(size, str) and _role(size) == role]


def _role(name: str) -> str | None:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
    roles = [role for role, known in _WORDS.items() if words & known]
    return roles[-1] if roles else None  # As in `samples_per_channel`.


def free_axes_for_time(shape: Sequence[DeclaredDim]) -> list[int]:
    """Those named for it, or else the axes of free size that are not named for something else."""
    taken = axes_named("batch", shape) + axes_named("channels", shape)
    free = [axis for axis, size in enumerate(shape) if not isinstance(size, int) and axis not in taken]
    return axes_named("time", shape) or free
