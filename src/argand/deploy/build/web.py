"""The folder of a library as WebAssembly: an ES module and its types, and for audio a worklet and a page."""

from __future__ import annotations

import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from argand.deploy.build import folders
from argand.deploy.build.interface import LibraryPort
from argand.deploy.build.recording import Recorded
from argand.deploy.build.signals import Signal, Signals
from argand.deploy.build.sources import TEMPLATES, Sources
from argand.deploy.build.toolchain import Toolchain
from argand.types import dtypes
from argand.types.arrays import Array, as_pairs

_MOST_CHANNELS = 8
"""A signal with more is taken for features, and not for sound."""

_USUAL_RATE = 16000
_RATES = range(3000, 768001)
"""Those that Web Audio takes."""


def write_folder(
    sources: Sources,
    toolchain: Toolchain,
    example: Recorded,
    metadata: Mapping[str, str],
    folder: Path,
    scratch: Path,
) -> None:
    name, api, signals = sources.name, sources.api, sources.signals
    (folder / "example").mkdir(parents=True)
    toolchain.link(name, folders.compile_library(sources, toolchain, scratch / "include", scratch), folder)
    for path in (folder / "argand.mjs", folder / "argand.d.mts", folder / "example" / "recording.mjs"):
        shutil.copyfile(TEMPLATES / "web" / path.name, path)
    files = {"model.mjs": f"{name}.mjs", "model.d.mts": f"{name}.d.mts", "package.json": "package.json"}
    files["example.mjs"] = "example/example.mjs"
    values: dict[str, Any] = {
        "description": _description(sources, example),
        "array_type": _array_type,
        "state_inputs": [api.inputs[pair.input] for pair in api.state],
        "state_outputs": [api.outputs[pair.output] for pair in api.state],
    }
    if signals and values["description"]["audio"]:
        files |= {
            "worklet.mjs": f"{name}-worklet.mjs",
            "index.html": "index.html",
            "page.mjs": "example/page.mjs",
        }
        rate = metadata.get("sample_rate", "")[:8]
        values["sample_rate"] = int(rate) if rate.isdecimal() and int(rate) in _RATES else _USUAL_RATE
        values["fixed"] = [(port.name, _tensor(port, example.feeds[port.name])) for port in signals.fixed]
    for template, file in files.items():
        sources.write(f"web/{template}.in", folder / file, **values)


def verified(folder: Path) -> bool:
    """Whether the example could run here."""
    node = shutil.which("node")
    return bool(node and folders.agrees([node, folder / "example" / "example.mjs"]))


def _description(sources: Sources, example: Recorded) -> dict[str, Any]:
    """What `argand.mjs` must know of a model."""
    api, signals = sources.api, sources.signals

    def port(each: LibraryPort) -> dict[str, Any]:
        return {"name": each.name, "dtype": dtypes.name(each.dtype), "shape": sources.shape(each)}

    def signal(each: Signal) -> dict[str, Any]:
        return {"place": each.place, "axis": each.track.axis, "rate": each.track.rate, "shape": each.shape}

    return {
        "name": sources.name,
        "fingerprint": sources.fingerprint,
        "inputs": list(map(port, api.inputs)),
        "outputs": list(map(port, api.outputs)),
        "state": [(pair.input, pair.output) for pair in api.state],
        "signals": signals
        and {
            "inputs": list(map(signal, signals.inputs)),
            "outputs": list(map(signal, signals.outputs)),
            "fixed": list(map(api.inputs.index, signals.fixed)),
            "results": list(map(api.outputs.index, signals.results)),
        },
        "audio": signals and _audio(signals, example),
    }


def _audio(signals: Signals, example: Recorded) -> dict[str, Any] | None:
    """The channels, if the model takes one signal of floats and gives one like it."""
    if len(signals.inputs) != 1 or len(signals.outputs) != 1:
        return None
    taken, given = signals.inputs[0], signals.outputs[0]

    def form(signal: Signal, array: Array) -> tuple[Any, ...]:
        outer, inner = array.shape[: signal.track.axis], array.shape[signal.track.axis + 1 :]
        return signal.port.dtype, signal.track.rate, math.prod(outer), math.prod(inner)

    dtype, _, outer, inner = first = form(taken, example.feeds[taken.port.name])
    is_sound = dtype == dtypes.FLOAT32 and min(outer, inner) == 1 and outer * inner <= _MOST_CHANNELS
    if not is_sound or form(given, example.results[given.place]) != first:
        return None
    return {"channels": outer * inner, "isInterleaved": inner > 1}


def _array_type(port: LibraryPort) -> str:
    dtype = port.stored.dtype
    assert dtype
    if dtype == dtypes.BOOL or dtype in dtypes.HALVES:
        dtype = np.dtype(f"u{dtype.itemsize}")
    return f"{'Big' * dtype.name.endswith('int64')}{dtype.name.capitalize()}Array"


def _tensor(port: LibraryPort, array: Array) -> dict[str, Any]:
    return {"data": as_pairs(array).ravel().tolist(), "shape": port.shape_of(array)}
