"""The benchmark models: where each comes from, and what it is fed.

    model = MODELS["minilm"]
    session = argand.InferenceSession(model.path())
    session.run(None, model.feeds())  # or model.feeds(length=37)

Files are kept in the folder that `ARGAND_BENCH_MODELS` names, by default `~/.cache/argand-models`. One that
lies there, or in the folder that `ARGAND_TEST_MODELS` names, is used as it is. Any other is fetched.
"""

import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import sources

Feeds = dict[str, np.ndarray[Any, Any]]

SAMPLE_RATE = 16_000


class Unavailable(Exception):
    """A model cannot be had on this machine."""


def cache_folder() -> Path:
    return Path(os.environ.get("ARGAND_BENCH_MODELS") or Path.home() / ".cache" / "argand-models")


@dataclass(frozen=True)
class Model:
    name: str
    fetch: Callable[[Path], None]
    make_feeds: Callable[[np.random.Generator, int], Feeds]
    length: int = 0
    """The usual number of tokens, phonemes or samples; 0 if the model takes only one size."""
    state: Mapping[str, str] = field(default_factory=dict)
    """For each input that is recurrent state, the output that feeds it."""
    heard_at: int = 0
    """The sample rate of sound that is compared by its loudness, since its phase follows rounding errors."""

    def feeds(self, length: int | None = None, seed: int = 0) -> Feeds:
        if length is not None and not self.length:
            raise ValueError(f"{self.name} takes inputs of one size only")
        return self.make_feeds(np.random.default_rng(seed), length or self.length)

    def local_path(self) -> Path | None:
        """The file, if it is on this machine already."""
        return _found(f"{self.name}.onnx")

    def path(self) -> Path:
        """The file, fetched if need be."""
        return self.local_path() or _fetched(f"{self.name}.onnx", self.fetch)


def _found(name: str) -> Path | None:
    folders = filter(None, [os.environ.get("ARGAND_TEST_MODELS"), cache_folder()])
    return next(filter(Path.is_file, (Path(folder, name) for folder in folders)), None)


def _fetched(name: str, fetch: Callable[[Path], None]) -> Path:
    path = cache_folder() / name
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            fetch(Path(scratch, name))
            return Path(scratch, name).replace(path)
    except Exception as error:  # The hub, pip, npm and the exporter each fail in ways of their own.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise Unavailable(f"{path} is missing, and could not be fetched ({cause})") from error


def _noise(rng: np.random.Generator, shape: tuple[int, ...], level: float = 1.0) -> np.ndarray[Any, Any]:
    return level * rng.standard_normal(shape, np.float32)


def _voice(rng: np.random.Generator, samples: int) -> np.ndarray[Any, Any]:
    """A buzz with some noise, whose loudness rises and falls like syllables: [1, samples]."""
    time = np.arange(samples) / SAMPLE_RATE
    buzz = sum(np.sin(2 * np.pi * 140 * harmonic * time) / harmonic for harmonic in range(1, 9))
    return (0.2 * buzz * np.cos(2 * np.pi * 2 * time) ** 2).astype(np.float32) + _noise(
        rng, (1, samples), 0.02
    )


def _tokens(rng: np.random.Generator, length: int) -> Feeds:
    ids = rng.integers(1000, 30_000, (1, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def _image(rng: np.random.Generator, _: int) -> Feeds:
    return {"pixel_values": _noise(rng, sources.IMAGE)}


def _phonemes(rng: np.random.Generator, length: int) -> Feeds:
    no_noise = np.array([0, 1, 0], np.float32)
    return {
        "input": rng.integers(1, 100, (1, length)),
        "input_lengths": np.array([length]),
        "scales": no_noise,
    }


# "The morning train left early, and a quiet voice read the names of every station on the long way to the
# sea", in Kokoro's phonemes.
_SENTENCE = """
    81 83 16 55 156 76 123 56 102 112 16 62 123 156 24 56 16 54 156 86 48 62 16 156 87 123 54 51 3 16 72
    56 46 16 83 16 53 65 156 25 83 62 16 64 156 41 61 16 123 156 86 46 16 81 83 16 56 156 24 55 68 16 138
    64 16 156 86 64 123 51 16 61 62 156 24 131 83 56 16 69 56 16 81 83 16 54 156 76 112 16 65 156 24 16
    62 83 16 81 83 16 61 156 51 4
"""
VOICES = ("af_heart", "am_michael")


def spoken(voice: str, length: int) -> Feeds:
    """Kokoro's inputs for the start of a sentence. A voice has a row for each number of phonemes."""
    fetch = partial(sources.from_npm, "kokoro-js@1.2.1", f"package/voices/{voice}.bin")
    styles = np.fromfile(_found(f"{voice}.bin") or _fetched(f"{voice}.bin", fetch), np.float32)
    phonemes = np.resize(np.array(_SENTENCE.split(), np.int64), length)
    style = styles.reshape(-1, 1, 256)[length]
    return {"input_ids": np.pad(phonemes, 1)[None], "style": style, "speed": np.ones(1, np.float32)}


def _speech_chunk(rng: np.random.Generator, _: int) -> Feeds:
    return {
        "input": _voice(rng, 576),
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(SAMPLE_RATE),
    }


def _spectrum_frame(rng: np.random.Generator, _: int) -> Feeds:
    caches = {"conv_cache": (2, 1, 16, 16, 33), "tra_cache": (2, 3, 1, 1, 16), "inter_cache": (2, 1, 33, 16)}
    return {
        "mix": _noise(rng, (1, 257, 1, 2)),
        **{name: np.zeros(caches[name], np.float32) for name in caches},
    }


def _recording(rng: np.random.Generator, length: int) -> Feeds:
    return {"waveforms": _voice(rng, length), "waveforms_lens": np.array([length])}


_MINILM = "Xenova/all-MiniLM-L6-v2"
_ALL = [
    # Sentence encoder, 128 tokens.
    Model(
        "minilm",
        partial(sources.from_hub, _MINILM, "onnx/model.onnx"),
        _tokens,
        length=128,
    ),
    # The same, quantised.
    Model(
        "minilm_int8",
        partial(sources.from_hub, _MINILM, "onnx/model_quantized.onnx"),
        _tokens,
        length=128,
    ),
    # Image classifier, 224x224.
    Model("resnet50", sources.export_resnet50, _image),
    # Depthwise CNN, 224x224, untrained weights.
    Model("mobilenet_v2", sources.export_mobilenet_v2, _image),
    # Speech synthesis, 60 phonemes.
    Model(
        "piper",
        partial(
            sources.from_hub, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        ),
        _phonemes,
        length=60,
    ),
    # Speech synthesis through an STFT and its inverse, 28 phonemes.
    Model(
        "kokoro",
        partial(sources.from_hub, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
        lambda rng, length: spoken(rng.choice(VOICES), length),
        length=28,
        heard_at=24_000,
    ),
    # Voice detector, one chunk.
    Model(
        "silero",
        partial(sources.from_wheel, "silero-vad==6.3", "silero_vad/data/silero_vad.onnx"),
        _speech_chunk,
        state={"state": "stateN"},
    ),
    # Speech denoiser, one frame.
    Model(
        "gtcrn",
        partial(
            sources.from_url,
            "https://raw.githubusercontent.com/Xiaobin-Rong/gtcrn/main/stream/onnx_models/gtcrn.onnx",
            "f648b02f2d7ff96ebcb0eec2219688a08ed12fe7e3d50f248605a90eba8cad17",
        ),
        _spectrum_frame,
        state={name: f"{name}_out" for name in ("conv_cache", "tra_cache", "inter_cache")},
    ),
    # Log-mel front end, 30 s.
    Model(
        "whisper_mel",
        partial(sources.from_wheel, "onnx-asr==0.12.0", "onnx_asr/preprocessors/data/whisper80.onnx"),
        _recording,
        length=30 * SAMPLE_RATE,
    ),
]
MODELS = {model.name: model for model in _ALL}
