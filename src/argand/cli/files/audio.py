"""Audio files, and how their samples and channels map to a tensor's axes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument
from argand.types.specs import TensorSpec

_MOST_CHANNELS = 64
_MOST_WAV_BYTES = 2**32 - 1024


@dataclass(frozen=True)
class Recording:
    """An audio file whose samples are yet to be read."""

    path: Path
    rate: int
    channels: int
    samples: int

    @classmethod
    def open(cls, path: Path) -> Recording:
        import soundfile

        try:
            with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
                recording = cls(path, sound.samplerate, sound.channels, sound.frames)
        except soundfile.LibsndfileError as error:
            kinds = ".npy, .npz, .json, .pb, or audio such as WAV, FLAC, Ogg and MP3"
            raise ValueError(f"{error.error_string.rstrip('.')}. An input is {kinds}") from None
        if not recording.samples:
            raise ValueError("it holds no samples")
        return recording

    def blocks(self, size: int) -> Iterator[Array]:
        """Arrays of [samples, channels], from -1 to 1. The last may be short."""
        import soundfile

        try:
            with self.path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
                while len(block := sound.read(size, always_2d=True)):
                    yield block
        except soundfile.LibsndfileError as error:
            raise InvalidArgument(f"{str(self.path)!r} is damaged: {error.error_string}") from None

    def whole(self) -> Array:
        return np.concatenate(list(self.blocks(1 << 20)))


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
        """Unless it is given, time is the last axis of free size, or else the longest."""
        shape = (None, None) if spec.shape is None else spec.shape
        dtype = spec.dtype or dtypes.FLOAT32
        if not shape or not (dtypes.is_float(dtype) or dtype == np.int16):
            raise ValueError("audio needs an array of floats or of int16")
        fixed = {axis: size for axis, size in enumerate(shape) if isinstance(size, int)}
        free = [axis for axis in range(len(shape)) if axis not in fixed]
        if time is None:
            longest = max(fixed, key=fixed.__getitem__, default=0)
            is_window = fixed.get(longest, 0) > _MOST_CHANNELS and all(axis < longest for axis in free)
            time = free[-1] if free and not is_window else longest
        wide = [axis for axis, size in fixed.items() if axis != time and size != 1]
        if [fixed[axis] for axis in wide] not in ([], [channels]):
            raise ValueError(f"audio of {channels} channel(s) does not fill that shape")
        # A free first axis is a batch. Any other beside time is there for channels.
        spare = [axis for axis in free if axis not in (0, time)]
        return cls(len(shape), time, next(iter(wide + spare), None), dtype)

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
