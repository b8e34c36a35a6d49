"""A language model with a key-value cache, and a client that generates with it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import Feeds, Model
from benchmarks.runtimes import Run

_PAST = [f"past_{part}{layer}" for layer in range(6) for part in ("key", "value")]
_HEADS, _HEAD, _WORDS = 12, 64, 50_000
_TOKENS_A_PROMPT = 40


def _feeds(ids: np.ndarray, past: list[np.ndarray]) -> Feeds:
    mask = np.ones((len(ids), past[0].shape[2] + ids.shape[1]), np.int64)
    return {"input_ids": ids, "attention_mask": mask, **dict(zip(_PAST, past))}


def _prompt(rng: np.random.Generator, length: int, batch: int = 1, earlier: int = 0) -> Feeds:
    past = [np.zeros((batch, _HEADS, earlier, _HEAD), np.float32) for _ in _PAST]
    return _feeds(rng.integers(0, _WORDS, (batch, length)), past)


def _export(target: Path) -> None:
    import torch
    from transformers import DynamicCache, GPT2LMHeadModel

    class Step(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2").float()

        def forward(self, ids: Any, mask: Any, past: list[Any]) -> Any:
            cache = DynamicCache()
            for layer, (key, value) in enumerate(zip(past[::2], past[1::2])):
                cache.update(key, value, layer)
            logits = self.network(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits
            return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    example = _prompt(np.random.default_rng(0), 5, batch=2, earlier=3)
    ids, mask, *past = map(torch.from_numpy, example.values())
    shapes = {0: "batch", 1: "new"}, {0: "batch", 1: "total"}, [{0: "batch", 2: "earlier"}] * len(past)
    torch.onnx.export(
        Step().eval(),
        (ids, mask, past),
        target,
        input_names=list(example),
        dynamic_shapes=shapes,
        opset_version=18,
        external_data=False,
        verbose=False,
    )


DECODER = Model("distilgpt2_with_past", _export, _prompt, length=12)


def generation(run: Run) -> Iterator[np.ndarray]:
    """The scores after each request. Tokens are seeded and not chosen, so all runtimes are given the same."""
    rng = np.random.default_rng(0)
    while True:
        feeds = _prompt(rng, rng.integers(4, 25))
        for _ in range(_TOKENS_A_PROMPT):
            logits, *present = run(feeds)
            yield logits[0, -1]
            feeds = _feeds(rng.integers(0, _WORDS, (1, 1)), present)
