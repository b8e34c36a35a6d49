"""A Python loop over time is one Loop, or one Filter, that serves every length."""

import itertools

import pytest
import torch
from torch import nn

import argand
from argand.model import read_model
from benchmarks.library import Library
from tests.pytorch.loops.cases import FILTERS, LOOPS
from tests.pytorch.support import assert_agrees
from tests.support import assert_close, on_ort

pytestmark = pytest.mark.slow


def operators(path):
    return [node.op_type.partition("_")[0] for node in read_model(path).graph.walk()]


def signal(batch, length):
    return (torch.randn(batch, length, 3, generator=torch.Generator().manual_seed(length)),)


@pytest.mark.parametrize("name", LOOPS | FILTERS)
def test_a_loop_serves_every_length(name, tmp_path):
    function = (LOOPS | FILTERS)[name]
    path = argand.export(function, signal(2, 16), tmp_path / "m.onnx", [{0: "batch", 1: "time"}], check=False)
    assert {"Loop", "Filter"} & set(operators(path)) == {"Loop" if name in LOOPS else "Filter"}
    assert_agrees(path, function, signal(4, 3), signal(1, 71))


@pytest.mark.parametrize(
    "name", ["state_space_scan", "layers_within_a_turn", "comprehension", "one_pole_by_samples"]
)
def test_a_long_loop_of_a_fixed_length_is_rolled(name, tmp_path):
    function = (LOOPS | FILTERS)[name]
    path = argand.export(function, signal(2, 500), tmp_path / "m.onnx")
    assert len(operators(path)) < 50
    assert_agrees(path, function, signal(2, 500))


@pytest.mark.parametrize("name", ["ring_buffer", "direct_form_one"])
def test_a_loop_goes_on_to_an_old_runtime_a_library_and_a_device(name, tmp_path):
    function, (x,) = (LOOPS | FILTERS)[name], signal(2, 41)
    path = argand.export(lambda x: function(x)[0], signal(2, 16), tmp_path / "m.onnx", [{1: "time"}])
    feeds, expected = {"x": x.numpy()}, [function(x)[0].numpy()]
    argand.portable(path, tmp_path / "old.onnx", inputs=feeds)
    assert_close(on_ort(str(tmp_path / "old.onnx"), feeds), expected)
    argand.build(path, tmp_path / "built", examples={"time": 16})
    assert_close(Library(tmp_path / "built").run(feeds), expected)
    on_torch = argand.InferenceSession(path, providers=[("TorchExecutionProvider", {"device": "cpu"})])
    assert_close(on_torch.run(None, feeds), expected)


class Follower(nn.Module):
    """Its state is a buffer, and its log a list that outlives the call."""

    def __init__(self):
        super().__init__()
        self.register_buffer("level", torch.zeros(2, 3))
        self.log = []

    def forward(self, x):
        start = len(self.log)
        for step in x.unbind(1):
            self.level = torch.maximum(step, self.level * 0.9)
            self.log.append(self.level)
        return torch.stack(self.log[start:], 1)


def test_a_buffer_that_a_loop_updates_is_state(tmp_path):
    module, (x,) = Follower(), signal(2, 30)
    stream = argand.InferenceSession(argand.export(module, x, tmp_path / "m.onnx", [{1: "time"}])).stream()
    assert type(module.log) is list and not module.log
    pieces = [torch.from_numpy(stream(piece.numpy())) for piece in x.split([1, 20, 9], 1)]
    torch.testing.assert_close(torch.cat(pieces, 1), module(x))


def test_each_turn_draws_its_own_noise(tmp_path):
    def noisy(x):
        return torch.stack([step * 0 + torch.randn(3) for step in x[0]])

    y = argand.InferenceSession(argand.export(noisy, signal(1, 5), tmp_path / "m.onnx", [{1: "n"}]))(
        signal(1, 9)[0]
    )
    assert len(set(y[:, 0])) == 9


def by_parity(x, h):
    for t in range(x.shape[1]):
        h = h + x[:, t] if t % 2 else h * x[:, t]
    return h


def picks_from_a_list(x, h):
    for t in range(x.shape[1]):
        h = h * ([0.5, 2.0] * 20)[t] + x[:, t]
    return h


def toggles(x, h):
    is_on = True
    for step in x.unbind(1):
        h, is_on = h + step if is_on else h - step, not is_on
    return h


def reads_an_iterator(x, h):
    gains = itertools.cycle([0.5, 1.0, 2.0])
    for step in x.unbind(1):
        h = h * next(gains) + step
    return h


def collects_one_tensor(x, h):
    outputs = []
    for step in x.unbind(1):
        outputs.append(h.add_(step))
    return torch.stack(outputs)


def keeps_a_view(x, h):
    line = torch.zeros(2, 2, 3)
    for t in range(x.shape[1]):
        line[t % 2] = line[1 - t % 2] = x[:, t]
        total, h = h + 1, line[0]
    return total


def generates(x, h):
    return sum(step * h for step in x.unbind(1))


def stops_early(x, h):
    for t in range(x.shape[1]):
        if t == 20:
            break
        h = h + x[:, t]
    return h


UNEVEN = {
    by_parity: "branches on its index",
    picks_from_a_list: "needs its index as a plain number",
    toggles: "neither a number nor a tensor",
    reads_an_iterator: "an iterator",
    collects_one_tensor: "also keeps under another name",
    keeps_a_view: "also keeps under another name",
    generates: "in a generator",
    stops_early: "branches on its index",
}


@pytest.mark.parametrize("loop", UNEVEN)
def test_a_loop_whose_turns_differ_is_refused_or_written_out(loop, tmp_path):
    def function(x):
        return loop(x, x[:, 0].cos())

    with pytest.raises(argand.Unsupported, match=f"{UNEVEN[loop]}.*\\n.*test_rolled.py"):
        argand.export(function, signal(2, 32), tmp_path / "m.onnx", [{1: "time"}], check=False)
    assert_agrees(
        argand.export(function, signal(2, 32), tmp_path / "m.onnx", check=False), function, signal(2, 32)
    )
