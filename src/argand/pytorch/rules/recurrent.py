"""Recurrent layers, as ONNX's LSTM, GRU and RNN. PyTorch's own tracing would unroll them at one length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from argand.pytorch.nodes import Form, defer, emit_all
from argand.pytorch.rules import packed
from argand.pytorch.rules.control import running
from argand.pytorch.rules.table import is_double
from argand.types.errors import Unsupported


@dataclass(frozen=True)
class Layers:
    """Stands in for `torch.lstm` or one of its like while capturing."""

    op_type: str
    gates: tuple[int, ...]
    """PyTorch's gates, in ONNX's order."""
    activation: str | None = None

    def __call__(self, x: Tensor, initial: Any, weights: Any, *settings: Any) -> tuple[Tensor, ...]:
        if len(settings) != 6 or isinstance(settings[0], list | tuple):
            return self._packed(x, initial, weights, *settings)
        return self._padded(x, initial, weights, settings)

    def _packed(
        self, data: Tensor, batch_sizes: Tensor, initial: Any, weights: Any, *settings: Any
    ) -> tuple[Tensor, ...]:
        batch = packed.batch_of(batch_sizes)
        torch._check((initial if isinstance(initial, Tensor) else initial[0]).shape[1] == batch)
        x, present = packed.unpacked(data, batch_sizes, batch)
        y, *final = self._padded(x, initial, weights, (*settings, False), present.sum(0, dtype=torch.int32))
        return packed.packed(y, present, data.shape[0]), *final

    def _padded(
        self, x: Tensor, initial: Any, weights: Any, settings: Any, lengths: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        has_bias, count, _dropout, _training, bidirectional, batch_first = settings
        initial = [initial] if isinstance(initial, Tensor) else list(initial)
        directions = 1 + bidirectional

        def write(outs: Sequence[Tensor], x: Tensor, lengths: Tensor | None, *rest: Tensor) -> list[Tensor]:
            starts = [state.chunk(count) for state in rest[: len(initial)]]
            cells = _grouped(rest[len(initial) :], count * directions)
            finals = []
            for at, layer in enumerate(_grouped(cells, count)):
                x, *final = self._layer(x, lengths, [state[at] for state in starts], layer, has_bias)
                finals.append(final)
            return [x, *map(torch.cat, zip(*finals))]

        x = x.transpose(0, 1) if batch_first else x
        outputs = [Form(x.dtype, (*x.shape[:2], directions * initial[0].shape[-1]))]
        outputs += [Form(x.dtype, state.shape) for state in initial]
        y, *final = defer(write, [x, lengths, *initial, *weights], outputs)
        return y.transpose(0, 1) if batch_first else y, *final

    def _layer(
        self, x: Tensor, lengths: Tensor | None, starts: list[Tensor], cells: Sequence[Any], has_bias: bool
    ) -> list[Tensor]:
        """One layer, with a cell's weights for each direction."""
        if len(cells[0]) % 2 or x.is_complex() or (is_double(x) and lengths is None):
            if lengths is not None:
                raise Unsupported("a packed sequence cannot pass through a complex or projected layer")
            return self._spelt_out(x, starts, cells, has_bias)
        w, r, *biases = (torch.stack([self._reordered(part) for part in parts]) for parts in zip(*cells))
        hidden = r.shape[-1]
        y, *finals = emit_all(
            self.op_type,
            *(x, w, r, torch.cat(biases, dim=1) if has_bias else None, lengths, *starts),
            like=[Form(x.dtype, (x.shape[0], len(cells), x.shape[1], hidden)), *starts],
            hidden_size=hidden,
            direction="bidirectional" if cells[1:] else "forward",
            activations=self.activation and [self.activation] * len(cells),
            linear_before_reset=1 if self.op_type == "GRU" else None,
        )
        return [y.transpose(1, 2).flatten(2) if cells[1:] else y.squeeze(1), *finals]

    def _reordered(self, weight: Tensor) -> Tensor:
        gates = weight.chunk(len(self.gates))
        return torch.cat([gates[at] for at in self.gates])

    def _spelt_out(
        self, x: Tensor, starts: list[Tensor], cells: Sequence[Any], has_bias: bool
    ) -> list[Tensor]:
        """As a Scan: ONNX's operators cannot be complex or projected, and ORT's cannot be float64."""
        outputs, finals = [], []
        for direction, (w, r, *rest) in enumerate(cells):
            w_bias, r_bias, *projection = rest if has_bias else (None, None, *rest)

            def step(
                *inputs: Tensor, r: Tensor = r, r_bias: Any = r_bias, projection: Any = projection
            ) -> list[Tensor]:
                h, *c = self._cell(inputs[-1], F.linear(inputs[0], r, r_bias), inputs[-2])
                return [F.linear(h, *projection) if projection else h, *c]

            driven = F.linear(x.flip(0) if direction else x, w, w_bias)
            states = running(step, [start[direction] for start in starts], [driven])
            outputs.append(states[0].flip(0) if direction else states[0])
            finals.append([state[-1] for state in states])
        return [torch.cat(outputs, dim=-1), *map(torch.stack, zip(*finals))]

    def _cell(self, driven: Tensor, recurrent: Tensor, memory: Tensor) -> list[Tensor]:
        """The next state, from the input's and the hidden state's shares of the gates."""
        if self.op_type == "RNN":
            return [(torch.relu if self.activation == "Relu" else torch.tanh)(driven + recurrent)]
        gates = (driven + recurrent).chunk(len(self.gates), dim=-1)
        if self.op_type == "GRU":
            new = torch.tanh(driven.chunk(3, dim=-1)[2] + gates[0].sigmoid() * recurrent.chunk(3, dim=-1)[2])
            return [new + gates[1].sigmoid() * (memory - new)]
        memory = gates[1].sigmoid() * memory + gates[0].sigmoid() * gates[2].tanh()
        return [gates[3].sigmoid() * memory.tanh(), memory]


def _grouped(items: Sequence[Any], count: int) -> list[Sequence[Any]]:
    size = len(items) // count
    return [items[start : start + size] for start in range(0, len(items), size)]


lstm = Layers("LSTM", (0, 3, 1, 2))
gru = Layers("GRU", (1, 0, 2))
rnn_tanh = Layers("RNN", (0,), "Tanh")
rnn_relu = Layers("RNN", (0,), "Relu")
