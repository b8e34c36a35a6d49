"""Loops over time, in the ways that people write them. Each takes `[batch, time, 3]`."""

import collections
import dataclasses

import torch
from torch import nn

torch.manual_seed(0)
MIX, CELL, GRU = torch.randn(3, 3) / 2, nn.LSTMCell(3, 4), nn.GRUCell(3, 3)
POLES = torch.tensor([0.5, -0.3, 0.8])
LOOPS, FILTERS = {}, {}


def case(table):
    return lambda function: table.setdefault(function.__name__, function)


@case(LOOPS)
def state_space_scan(x):
    decay, state, outputs = torch.sigmoid(x[..., None] * MIX), x.new_zeros(x.shape[0], 3, 3), []
    for t in range(x.shape[1]):
        state = decay[:, t] * state + x[:, t, :, None]
        outputs.append((state @ x[:, t].unsqueeze(-1))[:, :, 0])
    return torch.stack(outputs, dim=-1), state


@case(LOOPS)
def cell_that_starts_with_none(x):
    state, outputs = None, []
    for step in x.unbind(1):
        state = CELL(step, state)
        outputs.append(state[0][:, None])
    return torch.cat(outputs, 1), *state


@case(LOOPS)
def layers_in_turn(x):
    steps = x.split(1, dim=1)
    for _ in range(2):
        h, outputs = torch.zeros_like(x[:, 0]), []
        for step in steps:
            h = GRU(step.squeeze(1), h)
            outputs += [h.unsqueeze(1)]
        steps = outputs
    return torch.cat(steps, 1) / len(steps), steps[-1], sum(steps)


@case(LOOPS)
def layers_within_a_turn(x):
    states, y = [torch.zeros_like(x[:, 0])] * 2, torch.empty_like(x)
    for t, h in enumerate(x.transpose(0, 1)):
        for layer in range(2):
            h = states[layer] = GRU(h, states[layer])
        y[:, t] = h
    return y


@case(LOOPS)
def zipped_and_backwards(x):
    h, outputs = 0.0, []
    for t, (a, b) in enumerate(zip(reversed(x.unbind(1)), x.cos().unbind(1)), 1):
        h = torch.tanh(h * a + b / t)
        outputs.append(h)
    return torch.stack(outputs[::-1], 1)


@case(LOOPS)
def collected_backwards(x):
    outputs, h = [], x[:, -1]
    for t in range(x.shape[1] - 4, -1, -1):
        outputs.insert(0, h := (h + x[:, t]).tanh())
    return torch.stack(outputs + [h], 1)  # noqa: RUF005


@case(LOOPS)
def written_backwards(x):
    y = x.clone()
    for t in reversed(range(x.shape[1] - 1)):
        y[:, t] += y[:, t + 1].tanh()
    return y


@case(LOOPS)
def first_and_last_turns_differ(x):
    outputs = []
    for t in range(x.shape[1]):
        h = x[:, 0] if t == 0 else torch.maximum(outputs[-1] * 0.9, x[:, t])
        if t == x.shape[1] - 1:
            h = -h
        outputs.append(h)
    return torch.stack(outputs)


@case(LOOPS)
def index_wraps_round(x):
    y = torch.zeros_like(x)
    for t in range(len(y[0])):
        y[:, t] = (x[:, t] + y[:, t - 1]).sin()
    return y


@case(LOOPS)
def comprehension(x):
    return torch.stack([x[:, t] @ MIX + t for t in range(x.shape[1])], 1)


@case(LOOPS)
def tensor_grows(x):
    y = h = x[:, :1]
    for t in range(1, x.shape[1]):
        h = (h + x[:, t : t + 1]).tanh()
        y = torch.cat([y, h], dim=1)
    return y


@case(LOOPS)
def tuple_grows(x):
    outputs, total = (), 0
    for step in x.unbind(1):
        total += step.abs()
        outputs += (total * 1,)
    return torch.stack(outputs)


@case(LOOPS)
def spiking(x):
    potential, spikes = torch.zeros_like(x[:, 0]), []
    for step in x.unbind(1):
        potential += step
        spikes.append(fired := potential > 0.5)
        potential = torch.where(fired, 0, potential)
    return torch.stack(spikes, 1).float()


@case(LOOPS)
def ring_buffer(x):
    line, place, y = x.new_zeros(x.shape[0], 5, 3), 0, torch.zeros_like(x)
    for t in range(x.shape[1]):
        y[:, t] = x[:, t] + 0.5 * line[:, place]
        line[:, place] = y[:, t]
        place = (place + 1) % 5
    return y


@case(LOOPS)
def long_echo(x):
    y = torch.cat([x.new_zeros(x.shape[0], 50, 3), x], 1)
    for t in range(50, y.shape[1]):
        y[:, t] += 0.5 * y[:, t - 50] - 0.2 * y[:, t - 1]
    return y


@case(LOOPS)
def echo_in_one_channel(x):
    y = torch.cat([x.new_zeros(x.shape[0], 50, 3), x], 1)
    for t in range(x.shape[1]):
        y[0, t + 50, 1:] += 0.5 * y[0, t, :2] - 0.2 * y[0, t + 49, :2]
    return y


@case(LOOPS)
def counted_by_data(x):
    h = x[:, 0]
    for t in range(x[0, :, 0].argmax()):
        h = (h + x[:, t]).tanh()
    return h


@case(LOOPS)
def overlap_add(x):
    y, start = x.new_zeros(x.shape[0], 2 * x.shape[1] + 1), 0
    for frame in x.unbind(1):
        y[:, start : start + 3] += frame.tanh()
        start += 2
    return y


@case(LOOPS)
def blocks_with_a_short_last_one(x):
    level, blocks = torch.zeros(()), []
    for start in range(0, x.shape[1], 4):
        block = x[:, start : start + 4]
        level = 0.5 * level + block.abs().mean()
        blocks.append(block / level)
    return torch.cat(blocks, 1)


@case(LOOPS)
def looks_at_all_the_past(x):
    outputs = []
    for t in range(x.shape[1]):
        past = x[:, : t + 1]
        outputs.append((past * past.softmax(1)).sum(1))
    return torch.stack(outputs, 1)


@case(LOOPS)
def nested(x):
    outputs = []
    for row in x:
        h = torch.zeros(3)
        for step in row:
            h = torch.tanh(MIX @ h + step)
            outputs.append(h)
    return torch.stack(outputs)


@dataclasses.dataclass
class Oscillator:
    phasor: torch.Tensor
    time: float = 0.0


@case(LOOPS)
def state_in_objects(x):
    oscillator, outputs = Oscillator(torch.ones(3, dtype=torch.complex64)), []
    recent = collections.deque([x[:, 0]] * 3, maxlen=3)

    def advance(step):
        oscillator.phasor = oscillator.phasor * torch.polar(torch.ones(3), step.mean(0))
        oscillator.time += 0.25
        recent.append(step)

    for step in x.unbind(1):
        advance(step)
        outputs.append(oscillator.phasor.real * recent[0] + oscillator.time)
    return torch.stack(outputs)


@case(LOOPS)
def channels_mix(x):
    h, outputs = torch.zeros_like(x[:, 0]), []
    for step in x.unbind(1):
        outputs.append(h := h @ MIX + step)
    return torch.stack(outputs)


@case(FILTERS)
def one_pole_by_samples(x):
    x = x.flatten()
    y = torch.zeros(x.shape[0] + 1)
    for i in range(x.shape[0]):
        y[i + 1] = x[i] + 0.9 * y[i]
    return y


@case(FILTERS)
def direct_form_one(x):
    x1 = x2 = y1 = y2 = 0.0
    outputs = []
    for sample in x.unbind(1):
        y = 0.2 * sample + 0.4 * x1 + 0.2 * x2 + POLES * y1 - 0.1 * y2
        x2, x1, y2, y1 = x1, sample, y1, y
        outputs.append(y)
    return torch.stack(outputs, 1), x2, y2


@case(FILTERS)
def direct_form_two_with_a_state(x):
    w1, w2, y = x[:, 0].cos(), x[:, 0].sin(), torch.empty_like(x)
    for t in range(x.shape[1]):
        w = x[:, t] + 0.5 * w1 - w2 / 4
        y[:, t] = 0.3 * w - w2
        w1, w2 = w, w1
    return y, w1, w2


@case(FILTERS)
def window_of_past_outputs(x):
    x = x.transpose(1, 2).clone()
    y, taps = x.new_zeros(*x.shape[:2], x.shape[2] + 3), (MIX / 2)[:, :, None]
    for t, sample in enumerate(x.permute(2, 0, 1)):
        sample -= (y[:, :, t : t + 3].transpose(0, 1) @ taps)[..., 0].t()
        y[:, :, t + 3] = sample
    return y[:, :, 3:]


@case(FILTERS)
def smoothing_backwards_by_the_input(x):
    y, rate = x.clone(), x.mean(1).sigmoid()
    for t in range(x.shape[1] - 2, -1, -1):
        y[:, t] = (1 - rate) * x[:, t] + rate * y[:, t + 1]
    return y


@case(FILTERS)
def list_reads_its_own_end(x):
    y = [x[:, 0], x[:, 0] * 2]
    for t in range(x.shape[1]):
        y.append(x[:, t] + 0.5 * y[-1] - 0.25 * y[-2])
    return torch.stack(y[2:], 1)
