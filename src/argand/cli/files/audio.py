"""Audio files, and how their samples and channels map to a tensor's axes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from argand.cli import terminal
from argand.cli.files.axes import axes_named, free_axes_for_time
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument
from argand.types.specs import TensorSpec

_MOST_CHANNELS = 64
_MOST_WAV_BYTES = 2**32 - 1024
_BLOCK = 1 << 18

_UNKNOWN_LENGTH = 2**63 - 1
_PLACEHOLDER_BYTES = 0x7F00_0000
"""A recorder that writes to a pipe cannot go back to its header, and so declares at least this many."""
_MOST_TAG_BYTES = 1 << 11
_WRONG_SIZE = re.compile(r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", re.M)
"""libsndfile reads what there is of a file that is cut short, and says so only in its log."""


@contextmanager
def _sound(file: IO[bytes]) -> Iterator[Any]:
    import soundfile

    class Sequential(soundfile.SoundFile):
        def seekable(self) -> bool:
            """Or it would seek after each read, which resets the decoder of MP3, and may fail in FLAC."""
            return False

    with Sequential(file.fileno(), closefd=False) as sound:
        yield sound


@contextmanager
def _decoding(path: Path) -> Iterator[None]:
    import soundfile

    try:
        yield
    except soundfile.LibsndfileError as error:
        raise InvalidArgument(f"{str(path)!r} is damaged: {error.error_string}") from None


def _blocks(sound: Any, size: int) -> Iterator[Array]:
    """It never asks past the declared end, which libsndfile would decode and silently drop."""
    left = sound.frames
    while left and len(block := sound.read(min(size, left), always_2d=True)):
        left -= len(block)
        yield block


def _is_cut_short(log: str) -> bool:
    sizes = _WRONG_SIZE.findall(log)
    return "lacks an end-of-stream" in log or any(
        int(had) < int(due) < _PLACEHOLDER_BYTES for due, had in sizes
    )


@dataclass(frozen=True)
class Recording:
    """An audio file whose samples are yet to be read."""

    path: Path
    rate: int
    channels: int
    samples: int

    @classmethod
    def open(cls, path: Path) -> Recording:
        """Warns if the samples are fewer than the file was meant to hold."""
        import soundfile

        with path.open("rb", buffering=0) as file, ExitStack() as stack:
            try:
                sound = stack.enter_context(_sound(file))
            except soundfile.LibsndfileError as error:
                kinds = ".npy, .npz, .json, .pb, or audio such as WAV, FLAC, Ogg and MP3"
                raise ValueError(f"{error.error_string.rstrip('.')}. An input is {kinds}") from None
            samples, unread = sound.frames, 0
            if sound.format in ("MP3", "OGG") or samples == _UNKNOWN_LENGTH:  # Only decoding tells.
                with _decoding(path):
                    samples = sum(map(len, _blocks(sound, _BLOCK)))
                unread = path.stat().st_size - file.tell()
            if not samples:
                raise ValueError("it holds no samples")
            only = f"{str(path)!r} gives only {samples / sound.samplerate:.3g} s of audio"
            if samples < sound.frames < _UNKNOWN_LENGTH or _is_cut_short(sound.extra_info):
                terminal.notice("warning", f"{only}, as it is shorter than its header says. Was it cut off?")
            elif unread > _MOST_TAG_BYTES:
                cause = "Its header understates its length, or another file is joined to it"
                terminal.notice("warning", f"{only}, and {unread} bytes follow. {cause}. Convert it to WAV")
            return cls(path, sound.samplerate, sound.channels, samples)

    def blocks(self, size: int) -> Iterator[Array]:
        """Arrays of [samples, channels], from -1 to 1. The last may be short."""
        with _decoding(self.path), self.path.open("rb") as file, _sound(file) as sound:
            yield from _blocks(sound, size)

    def whole(self) -> Array:
        return np.concatenate(list(self.blocks(_BLOCK)))


@dataclass(frozen=True)
class Layout:
    """Where an input keeps time and channels. Its other axes have size 1."""

    rank: int
    time: int
    channels: int | None
    """`None` if the input takes one channel, into which several are then mixed."""
    dtype: dtypes.DType

    @classmethod
    def of(cls, spec: TensorSpec, channels: int, time: int | None = None) -> Layout:
        """Unless it is given or named, time is the last axis of free size, or else the longest."""
        shape = (None, None) if spec.shape is None else spec.shape
        dtype = spec.dtype or dtypes.FLOAT32
        if not shape or not (dtypes.is_float(dtype) or dtype == np.int16):
            raise ValueError("audio needs an array of floats or of int16")
        fixed = {axis: size for axis, size in enumerate(shape) if isinstance(size, int)}
        free = [axis for axis in range(len(shape)) if axis not in fixed]
        if time is None:
            longest, open_to_time = max(fixed, key=fixed.__getitem__, default=0), free_axes_for_time(shape)
            is_window = fixed.get(longest, 0) > _MOST_CHANNELS and all(axis < longest for axis in free)
            if is_window or (not open_to_time and fixed.get(longest, 0) > 1):
                time = longest
            else:
                time = (open_to_time or free or [0])[-1]
        wide = [axis for axis, size in fixed.items() if axis != time and size != 1]
        if [fixed[axis] for axis in wide] not in ([], [channels]):
            raise ValueError(f"audio of {channels} channel(s) does not fill that shape")
        # Unless names say otherwise, a free first axis is a batch, and any other is there for channels.
        spare = axes_named("channels", shape) or [
            a for a in free if a not in (0, *axes_named("batch", shape))
        ]
        return cls(len(shape), time, next((axis for axis in wide + spare if axis != time), None), dtype)

    def arrange(self, samples: Array) -> Array:
        """From [samples, channels] to the input's axes and dtype."""
        if self.channels is None:
            samples = samples.mean(axis=1)
        if self.dtype == np.int16:
            samples = np.clip(np.rint(samples * 32768), -32768, 32767)
        places = [self.time] if self.channels is None else [self.time, self.channels]
        full = samples.reshape(samples.shape + (1,) * (self.rank - samples.ndim))
        return np.moveaxis(full, range(len(places)), places).astype(self.dtype, order="C")


class WavWriter:
    """Appends tensors to a WAV file: as floats, so that nothing is clipped or rounded, or as int16."""

    def __init__(self, file: IO[bytes], rate: int) -> None:
        self._file, self._rate = file, rate
        self._sound: Any = None
        self._bytes = 0

    def write(self, array: Array, time: int | None = None) -> None:
        """`time` is the axis of the samples; by default, the longest."""
        import soundfile

        samples = _as_samples(array, time)
        self._bytes += samples.nbytes
        if self._bytes > _MOST_WAV_BYTES:
            raise InvalidArgument("a WAV file holds at most 4 GB. Save this output as .npy")
        if self._sound is None:
            subtype = "PCM_16" if samples.dtype == np.int16 else "FLOAT"
            self._sound = soundfile.SoundFile(
                self._file.fileno(), "w", self._rate, samples.shape[1], subtype, format="WAV", closefd=False
            )
        self._sound.write(samples)

    def close(self) -> None:
        if self._sound is not None:
            self._sound.close()


def _as_samples(array: Array, time: int | None) -> Array:
    array = np.atleast_1d(array)
    rest = list(array.shape)
    time = rest.index(max(rest)) if time is None else time
    samples = rest.pop(time)
    wide = [size for size in rest if size != 1] or [1]
    is_sound = dtypes.is_float(array.dtype) or array.dtype == np.int16
    if not is_sound or len(wide) > 1 or not 0 < wide[0] <= _MOST_CHANNELS:
        raise InvalidArgument(f"{TensorSpec(array.dtype, array.shape)} is not audio. Save it as .npz")
    dtype = np.int16 if array.dtype == np.int16 else np.float32
    return np.moveaxis(array, time, 0).reshape(samples, wide[0]).astype(dtype, order="C")
