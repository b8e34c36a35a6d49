"""`argand demo`."""

from __future__ import annotations

import shlex
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from argand.cli import options, terminal
from argand.cli.files.writing import Destination
from argand.cli.measure import duration, race
from argand.types.arrays import Array
from argand.types.files import write_whole


def demo(
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the model and the audio go.")
    ] = Path("argand-demo"),
) -> None:
    """Build a small denoiser, run it and save the audio. Needs no download."""
    from argand.cli.denoiser import RATE, denoiser, spoilt, tune

    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "denoiser.onnx"
    write_whole(model, denoiser().SerializeToString())
    clean = tune()
    noisy = spoilt(clean)
    feeds = {"noisy": noisy[np.newaxis]}
    terminal.say(
        f"Removing noise and echo from a {len(clean) / RATE:g} s tune: STFT, complex mask, inverse STFT."
    )

    started = time.perf_counter()
    session = options.open_session(model)
    with terminal.spinner("Compiling"):
        denoised = session.run(None, feeds)[0][0]
    first = time.perf_counter() - started
    each = race({"run": lambda: session.run(None, feeds)}, seconds=0.2)["run"]
    for name, audio in {"noisy": noisy, "denoised": denoised}.items():
        Destination(folder / f"{name}.wav", [name], RATE).save({name: audio})

    before, after = _signal_to_noise(clean, noisy), _signal_to_noise(clean, denoised)
    terminal.say()
    terminal.say(
        f"  Signal to noise  {before:.1f} dB before, {after:.1f} dB after: a gain of {after - before:.1f} dB"
    )
    terminal.say(f"  First result     {duration(first)}, with loading and compilation")
    terminal.say(f"  Each run         {duration(each)}, {len(clean) / RATE / each:,.0f} times real time")
    terminal.say()
    terminal.say(f"Saved noisy.wav, denoised.wav and denoiser.onnx in {folder}. To run the model yourself:")
    terminal.say(f"  argand run {shlex.join([str(model), str(folder / 'noisy.wav')])} -o again.wav")


def _signal_to_noise(clean: Array, heard: Array) -> float:
    return float(10 * np.log10(np.sum(clean**2) / np.sum((heard - clean) ** 2)))
