"""Published models of other families, which check that Argand is a drop-in for more than the benchmarks.

They are exported from their published weights, with free sizes.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import SAMPLE_RATE, Feeds, Model


def _export(network: Any, feeds: Feeds, free: dict[str, list[int]], target: Path, opset: int) -> None:
    """Export the first result of a network from `transformers`, with the `free` axes of each input."""
    import torch

    class FirstResult(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *inputs: Any) -> Any:
            return self.network(**dict(zip(feeds, inputs)))[0]

    network.config.use_cache = False
    shapes = tuple(dict.fromkeys(free.get(name, ()), torch.export.Dim.DYNAMIC) for name in feeds)
    torch.onnx.export(
        FirstResult().eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        target,
        input_names=list(feeds),
        dynamic_shapes=(shapes,),
        opset_version=opset,
        external_data=False,
        verbose=False,
    )


def _exported(
    name: str,
    source: tuple[str, str],
    make_feeds: Any,
    length: int,
    free: dict[str, list[int]],
    opset: int = 18,
) -> Model:
    """`source` is a class of `transformers` and a repository on the hub."""

    def fetch(target: Path) -> None:
        import transformers

        network = getattr(transformers, source[0]).from_pretrained(source[1]).float()
        _export(network, make_feeds(np.random.default_rng(0), length), free, target, opset)

    return Model(name, fetch, make_feeds, length)


def _text(rng: np.random.Generator, length: int) -> Feeds:
    """Two sequences, the second ending in padding."""
    mask = np.arange(length) < np.array([[length], [length - 3]])
    return {"input_ids": rng.integers(10, 30_000, (2, length)), "attention_mask": mask.astype(np.int64)}


def _transcription(rng: np.random.Generator, length: int) -> Feeds:
    features = 0.5 * rng.standard_normal((1, 80, 3000), np.float32)
    return {"input_features": features, "decoder_input_ids": rng.integers(10, 50_000, (1, length))}


def _speech(rng: np.random.Generator, length: int) -> Feeds:
    return {"input_values": rng.standard_normal((1, length), np.float32)}


def _picture(rng: np.random.Generator, height: int) -> Feeds:
    return {"pixel_values": rng.standard_normal((1, 3, height, height + 56), np.float32)}


_TEXT = {"input_ids": [0, 1], "attention_mask": [0, 1]}
_ALL = [
    # Language model.
    _exported("distilgpt2", ("GPT2LMHeadModel", "distilbert/distilgpt2"), _text, 32, _TEXT),
    # Language model with grouped queries and rotary embeddings, opset 23. ORT runs it on one sequence only.
    replace(
        _exported(
            "smollm2", ("LlamaForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct"), _text, 32, _TEXT, 23
        ),
        make_feeds=lambda rng, length: {name: rows[1:] for name, rows in _text(rng, length).items()},
    ),
    # Speech recognition, encoder and decoder.
    _exported(
        "whisper_tiny",
        ("WhisperForConditionalGeneration", "openai/whisper-tiny"),
        _transcription,
        16,
        {"decoder_input_ids": [1]},
    ),
    # Speech recognition from the waveform.
    _exported(
        "wav2vec2",
        ("Wav2Vec2ForCTC", "facebook/wav2vec2-base-960h"),
        _speech,
        2 * SAMPLE_RATE,
        {"input_values": [1]},
    ),
    # Vision transformer.
    _exported(
        "dinov2_small", ("Dinov2Model", "facebook/dinov2-small"), _picture, 168, {"pixel_values": [2, 3]}
    ),
]
FAMILIES = {model.name: model for model in _ALL}
