"""Language models with a key-value cache, and a client that generates with them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.models import Feeds, Model
from benchmarks.runtimes import Run

_HEAD, _WORDS = 64, 49_000
_TOKENS_A_PROMPT = 40


@dataclass(frozen=True)
class Decoder:
    name: str
    repository: str
    layers: int
    heads: int
    """Those of its cache."""
    in_four_bits: bool = False

    @property
    def model(self) -> Model:
        return Model(self.name, self._export, self.prompt, length=12)

    def prompt(self, rng: np.random.Generator, length: int, batch: int = 1, earlier: int = 0) -> Feeds:
        past = [np.zeros((batch, self.heads, earlier, _HEAD), np.float32)] * (2 * self.layers)
        return self.feeds(rng.integers(0, _WORDS, (batch, length)), past)

    def feeds(self, ids: np.ndarray, past: list[np.ndarray]) -> Feeds:
        mask = np.ones((len(ids), past[0].shape[2] + ids.shape[1]), np.int64)
        names = [f"past_{part}{layer}" for layer in range(self.layers) for part in ("key", "value")]
        return {"input_ids": ids, "attention_mask": mask, **dict(zip(names, past))}

    def generation(self, run: Run) -> Iterator[np.ndarray]:
        """The scores after each request. Tokens are seeded and not chosen, so all runtimes get the same."""
        rng = np.random.default_rng(0)
        while True:
            feeds = self.prompt(rng, rng.integers(4, 25))
            for _ in range(_TOKENS_A_PROMPT):
                logits, *present = run(feeds)
                yield logits[0, -1]
                feeds = self.feeds(rng.integers(0, _WORDS, (1, 1)), present)

    def _export(self, target: Path) -> None:
        import torch
        from transformers import AutoModelForCausalLM, DynamicCache

        class Step(torch.nn.Module):
            def __init__(self, network: Any) -> None:
                super().__init__()
                self.network = network

            def forward(self, ids: Any, mask: Any, past: list[Any]) -> Any:
                cache = DynamicCache()
                for layer, (key, value) in enumerate(zip(past[::2], past[1::2])):
                    cache.update(key, value, layer)
                logits = self.network(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits
                return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

        example = self.prompt(np.random.default_rng(0), 5, batch=2, earlier=3)
        ids, mask, *past = map(torch.tensor, example.values())
        shapes = {0: "batch", 1: "new"}, {0: "batch", 1: "total"}, [{0: "batch", 2: "earlier"}] * len(past)
        torch.onnx.export(
            Step(AutoModelForCausalLM.from_pretrained(self.repository).float()).eval(),
            (ids, mask, past),
            target,
            input_names=list(example),
            dynamic_shapes=shapes,
            opset_version=18,
            external_data=False,
            verbose=False,
        )
        if self.in_four_bits:
            _quantise(target)


def _quantise(path: Path) -> None:
    """By ORT's quantiser, once ORT has folded the transposes that would hide weights from it."""
    import onnxruntime
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = folded = str(path.with_suffix(".folded.onnx"))
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    quantiser = MatMulNBitsQuantizer(folded, block_size=32, is_symmetric=True)
    quantiser.process()
    quantiser.model.save_model_to_file(str(path))


DISTILGPT2 = Decoder("distilgpt2_with_past", "distilbert/distilgpt2", 6, 12)
SMOLLM2_4_BIT = Decoder("smollm2_4_bit", "HuggingFaceTB/SmolLM2-135M-Instruct", 30, 3, in_four_bits=True)
