"""What a module reads of its tensors in Python: constants, assertions, sizes from data, and memos."""

import copy
import functools
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import argand
from tests.pytorch.further_ops import r
from tests.pytorch.support import assert_agrees
from tests.support import assert_close

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error::UserWarning")]


class Holder(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.body, self.plain = body, torch.tensor([3, 1])
        self.gain = nn.Parameter(torch.tensor([0.5, -2.0]))
        self.register_buffer("taps", torch.tensor(3))
        self.filter, self.gru = nn.Conv1d(1, 2, 3, stride=2), nn.GRU(1, 2)

    def forward(self, x):
        return self.body(self, x)


def writes_to_a_constant(_, x):
    table = torch.zeros(4, dtype=torch.int64)
    table[1:].add_(2)
    return x[: int(table.sum())]


def asserts(m, x):
    assert x.isfinite().all()
    assert not x.isnan().any() and x.max() < 100, "loud"
    assert x.abs().max().item() < 100 or m.training
    assert torch.allclose(x, x + 0)
    torch._assert(x.min() > -100, "quiet")
    if (x > 100).any():
        raise ValueError
    if x.min() < -100:
        warnings.warn("quiet", stacklevel=1)
    return x * 2


def copies_up_to_the_peak(_, x):
    y, peak = torch.zeros_like(x), int(x.argmax())
    y[:peak] = x[:peak]
    return y


def loops_over_a_selection(_, x):
    numbers = torch.arange(2, 9)
    for factor in numbers[12 % numbers == 0]:
        if factor > 2:
            break
    return x * int(factor) + numbers.div(3).floor().unique().numel()


def positive(x):
    return F.pad(x[x > 0], (4, 4))


KINDS = {
    "tolist": lambda _, x: x[None, None].mean(torch.arange(2).tolist()),
    "int_of_a_buffer": lambda m, x: x.unfold(0, int(m.taps), 1),
    "item_of_a_weight": lambda m, x: x * m.gain.abs().max().item() + float(m.gain[0]),
    "if_on_a_weight": lambda m, x: x if m.gain.sum() > 0 else -x,
    "loop_over_a_plain_tensor": lambda m, x: sum(x.roll(at) for k in m.plain for at in range(k)),
    "constant_like_the_input": lambda m, x: x * [5, 6, 7, 8][int(m.taps.to(x) + x.new_zeros(()))],
    "numpy_of_a_weight": lambda m, x: x * float(m.gain.detach().numpy().prod()),
    "constant_as_a_size": lambda m, x: x[: m.taps] @ torch.ones(m.taps, 2),
    "writes_to_a_constant": writes_to_a_constant,
    "loops_over_a_selection": loops_over_a_selection,
    "picks_by_a_constant_mask": lambda m, x: x * [5, 6, 7][x.outer(m.gain)[:, m.gain > 0].shape[1]],
    "asserts": asserts,
    "copies_up_to_the_peak": copies_up_to_the_peak,
    "sliced_by_a_tensor": lambda _, x: x[x.argmax() :],
    "sliced_by_an_item": lambda _, x: x[: (x > 0).sum().item()].cumsum(0),
    "scaled_by_an_item": lambda _, x: x / float(x.abs().max()),
    "count_feeds_a_convolution": lambda m, x: F.max_pool1d(m.filter(positive(x)[None, None]), 2),
    "count_feeds_a_recurrence": lambda m, x: m.gru(positive(x)[:, None, None])[0],
    "count_feeds_a_transform": lambda _, x: torch.stft(
        positive(x), 8, 2, 8, torch.ones(8), return_complex=True
    ),
    "count_feeds_attention": lambda _, x: F.scaled_dot_product_attention(*[positive(x)[None, :, None]] * 3),
    "count_feeds_a_resize": lambda _, x: F.interpolate(positive(x)[None, None], size=5, mode="linear"),
}


@pytest.mark.parametrize("name", KINDS)
def test_values_read_in_python(name, tmp_path):
    module = Holder(KINDS[name]).eval()
    path = argand.export(module, r(16), tmp_path / "model.onnx", [{0: "n"}])
    assert_agrees(path, module, (r(16),), (r(27),))


class Memo(nn.Module):
    def __init__(self, body):
        super().__init__()
        self.register_buffer("table", torch.zeros(256), persistent=False)
        self.register_buffer("ready", torch.tensor(False))
        self.spare = torch.zeros(256)
        self.body, self.filled, self.plain, self.cache = body, 0, torch.zeros(0), {}

    def forward(self, x):
        return x * self.body(self, x.shape[0])


def filled_in_place(m, n):
    if n > m.filled:
        m.table[:n], m.filled = torch.arange(n).cos(), n
    return m.table[:n]


def plain_and_filled_in_place(m, n):
    if n > m.filled:
        m.spare[:n], m.filled = torch.arange(n).cos(), n
    return m.spare[:n]


def flagged(m, n):
    if not m.ready:
        m.table.copy_(torch.arange(256).sin())
        m.ready.fill_(True)
    return m.table[:n]


def grown(m, n):
    if n > m.plain.shape[0]:
        m.plain = torch.cat([m.plain, torch.arange(m.plain.shape[0], n).cos()])
    return m.plain[:n]


def kept_for_one_size(m, n):
    if m.filled != n:
        m.plain, m.filled = torch.linspace(0, 1, n), n
    return m.plain


def keyed_by_length(m, n):
    if n not in m.cache:
        m.cache[n] = torch.hann_window(n)
    return m.cache[n]


@functools.cache
def ramp(n):
    return torch.arange(n) / 7


MEMOS = {function.__name__: function for function in (filled_in_place, flagged, grown, kept_for_one_size)}
MEMOS |= {"plain_and_filled_in_place": plain_and_filled_in_place}
MEMOS |= {"keyed_by_length": keyed_by_length, "cached_function": lambda _, n: ramp(256)[:n] + ramp(n)}


@pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])
@pytest.mark.parametrize("name", MEMOS)
def test_a_memo_is_not_state(name, warm, tmp_path):
    module = Memo(MEMOS[name])
    ramp.cache_clear()
    if warm:
        module(r(16))
    before = copy.deepcopy(module)
    path = argand.export(module, r(16), tmp_path / "model.onnx", [{0: "n"}])
    assert [port.name for port in argand.InferenceSession(path).get_inputs()] == ["x"]
    assert (module.filled, list(module.cache)) == (before.filled, list(before.cache))
    assert list(module.state_dict()) == ["ready"]
    assert all(
        torch.equal(getattr(module, key), getattr(before, key))
        for key in ("table", "spare", "ready", "plain")
    )
    assert_agrees(path, module, (r(9),), (r(16),), (r(40),))


class Ring(nn.Module):
    """Its place and its gain never see the input, and are state all the same."""

    def __init__(self):
        super().__init__()
        self.register_buffer("slots", torch.zeros(3), persistent=False)
        self.register_buffer("place", torch.tensor(0))
        self.register_buffer("gain", torch.tensor(2.0))

    def forward(self, x):
        self.slots[int(self.place)] = x * self.gain
        self.place.copy_((self.place + 1) % 3)
        self.gain.fill_(1)
        return self.slots.clone()


def test_state_is_never_taken_for_a_constant(tmp_path):
    module, samples = Ring(), r(5)
    stream = argand.InferenceSession(argand.export(module, samples[0], tmp_path / "model.onnx")).stream()
    assert_close([stream(x) for x in samples], [module(x).numpy() for x in samples])
