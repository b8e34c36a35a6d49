"""Saving outputs, whole or a chunk at a time. A file appears complete, or not at all."""

from __future__ import annotations

import math
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from argand.cli.files.audio import WavWriter
from argand.types import dtypes
from argand.types.arrays import Array
from argand.types.errors import InvalidArgument
from argand.types.files import drafted

_SLAB_BYTES = 1 << 22


def leaves(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """The arrays in an output. Those of a sequence or a map are named by path: `scores.0.cat`."""
    if isinstance(value, Mapping | list):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from leaves(f"{name}.{key}", part)
    elif value is not None:
        yield name, np.asarray(value)


@dataclass(frozen=True)
class Destination:
    """An output file. It is checked when made, so that no long run ends in a file that cannot be written."""

    path: Path
    names: Sequence[str]
    rate: int | None = None

    def __post_init__(self) -> None:
        label = repr(str(self.path))
        if self._kind not in (".npz", ".npy", ".wav"):
            raise InvalidArgument(f"cannot write {label}: an output file is .npz, .npy or .wav")
        if self.path.is_dir():
            raise InvalidArgument(f"cannot write {label}: it is a folder")
        if not self.path.absolute().parent.is_dir():
            raise InvalidArgument(f"cannot write {label}: its folder does not exist")
        if self._kind != ".npz" and len(self.names) != 1:
            names = ", ".join(map(repr, self.names))
            raise InvalidArgument(f"{label} holds one output. Choose with --select from: {names}")
        if self._kind == ".wav" and not self.rate:
            raise InvalidArgument(f"the sample rate of {label} is not known. Give it with --rate")

    @property
    def _kind(self) -> str:
        return self.path.suffix.lower()

    def save(self, arrays: Mapping[str, Array]) -> None:
        with self.appending() as writer:
            writer.append({name: (array, None) for name, array in arrays.items()})

    @contextmanager
    def appending(self) -> Iterator[Appender]:
        with drafted(self.path.resolve()) as draft, draft.open("w+b") as file, ExitStack() as stack:
            if self._kind == ".wav":
                assert self.rate
                yield Appender(stack, self.path, stack.enter_context(closing(WavWriter(file, self.rate))))
                return
            appender = Appender(stack, self.path)
            yield appender
            appender.finish(file)


class Appender:
    """Gathers chunks on disk, so that memory does not grow with their number."""

    def __init__(self, stack: ExitStack, path: Path, wav: WavWriter | None = None) -> None:
        self._stack, self._path, self._wav = stack, path, wav
        self._spools: dict[str, _Spool] = {}

    def append(self, chunks: Mapping[str, tuple[Array, int | None]]) -> None:
        """Each array comes with the axis that it extends, or `None` if it is the whole output."""
        if len(chunks) != 1 and self._path.suffix.lower() != ".npz":
            raise InvalidArgument(f"this output is {len(chunks)} arrays. Save it as .npz")
        for name, (array, axis) in chunks.items():
            if self._wav:
                self._wav.write(array, axis)
                continue
            if name not in self._spools:
                self._spools[name] = _Spool(name, self._scratch_file())
            self._spools[name].append(_storable(array), axis)

    def finish(self, file: IO[bytes]) -> None:
        if self._path.suffix.lower() == ".npy":
            next(iter(self._spools.values())).write_npy(file)
            return
        with zipfile.ZipFile(file, "w") as archive:
            for name, spool in self._spools.items():
                with (
                    self._scratch_file() as npy,
                    archive.open(f"{name}.npy", "w", force_zip64=True) as member,
                ):
                    spool.write_npy(npy)
                    npy.seek(0)
                    shutil.copyfileobj(npy, member)

    def _scratch_file(self) -> IO[bytes]:
        # Beside the output rather than in /tmp, which is often held in memory.
        return self._stack.enter_context(tempfile.TemporaryFile(dir=self._path.absolute().parent))


class _Spool:
    """One growing array, stored with its growing axis outermost."""

    def __init__(self, name: str, file: IO[bytes]) -> None:
        self._name, self._file = name, file
        self._form: tuple[dtypes.DType, int | None, tuple[int, ...]] | None = None
        self._rows = 0

    def append(self, array: Array, axis: int | None) -> None:
        rows = array[np.newaxis] if axis is None else np.moveaxis(array, axis, 0)
        form = rows.dtype, axis, rows.shape[1:]
        if self._form not in (None, form):
            raise InvalidArgument(f"output {self._name!r} changes its shape or type from chunk to chunk")
        self._form = form
        self._rows += len(rows)
        self._file.write(rows.tobytes())

    def write_npy(self, target: IO[bytes]) -> None:
        assert self._form
        dtype, axis, row = self._form
        shape = row if axis is None else (*row[:axis], self._rows, *row[axis:])
        header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(target, header)
        if not math.prod(shape):
            return
        # The growing axis goes back to its place: each slab of rows is cut into `outer` runs of the file.
        outer = math.prod(row[: axis or 0])
        inner = math.prod(row[axis or 0 :]) * dtype.itemsize
        start, step = target.tell(), max(1, _SLAB_BYTES // (outer * inner))
        self._file.seek(0)
        for first in range(0, self._rows, step):
            slab = np.frombuffer(self._file.read(step * outer * inner), np.uint8).reshape(-1, outer, inner)
            for run in range(outer):
                target.seek(start + (run * self._rows + first) * inner)
                target.write(slab[:, run].tobytes())


def _storable(array: Array) -> Array:
    """`array` in a dtype that NumPy's files hold without pickling, and that loses nothing."""
    if array.dtype == dtypes.STRING:
        return array.astype(str)
    if array.dtype in dtypes.ALL and array.dtype.isbuiltin != 1:
        return array.astype(np.float32 if dtypes.is_float(array.dtype) else np.int8)
    return array
