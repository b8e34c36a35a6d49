"""Recursive filters. Both forms do just the plain recurrence's arithmetic, so they agree to the last bit."""

from __future__ import annotations

from collections.abc import Sequence

from argand.cpu.ir import Filtering
from argand.cpu.kernels.nests import parallel, strips
from argand.cpu.kernels.point import Point
from argand.cpu.kernels.transpose import Band, turn
from argand.llvm.language import (
    Var,
    Variable,
    fma,
    join,
    literal,
    local_array,
    loop,
    maximum,
    select,
    shuffle,
    when,
)
from argand.schedule.ir import Expr, extent_of
from argand.types import dims

_LAG = 2
"""By how many samples a lane trails the one before. With 1, every sample would wait for a shuffle."""


class _Section:
    """The coefficients and delays of one section in each lane, read at a point for each lane."""

    def __init__(self, kernel: Filtering, lanes: Sequence[Point]) -> None:
        def read(parts: Sequence[Expr]) -> list[Var]:
            return [join([point.value(part) for point in lanes]) for part in parts]

        self.forward, self.feedback = read(kernel.forward), [-a for a in read(kernel.feedback)]
        self.delays = [Variable(value) for value in read(kernel.state)]

    def step(self, x: Var, active: Var | None = None) -> Var:
        """The output for one sample. Lanes that are not `active` keep their state."""
        sums = dict(enumerate(delay.value for delay in self.delays))

        def add(tap: int, coefficient: Var, value: Var) -> None:
            sums[tap] = fma(coefficient, value, sums[tap]) if tap in sums else coefficient * value

        for tap, b in enumerate(self.forward):
            add(tap, b, x)
        for tap, a in enumerate(self.feedback, 1):
            add(tap, a, sums[0])
        for tap, delay in enumerate(self.delays, 1):
            delay.value = sums[tap] if active is None else select(active, sums[tap], delay.value)
        return sums[0]

    def save(self, kernel: Filtering, lanes: Sequence[Point]) -> None:
        for store, delay in zip(kernel.last, self.delays):
            for lane, point in enumerate(lanes):
                point.store(store, delay.value.lane(lane))


def filtering(kernel: Filtering, root: Point) -> None:
    sections = dims.hint(extent_of(kernel.section))
    cycles = extent_of(kernel.sample) * 2 * root.machine.latency
    if kernel.abreast == 1:
        with parallel(root, [kernel.channel], cycles) as point:
            _staggered(kernel, point, sections)
    else:
        band = Band(kernel.channel, kernel.abreast, "channels")
        with parallel(root, [band.group], cycles * sections) as point:
            _abreast(kernel, point, band, sections)


def _staggered(kernel: Filtering, channel: Point, sections: int) -> None:
    """A lane for each section, which takes what the lane before it gave `_LAG` steps earlier."""
    lanes = [channel.at(kernel.section, number) for number in range(sections)]
    cascade, zero = _Section(kernel, lanes), literal(0, kernel.source.dtype)
    outputs = [Variable(zero.repeated(sections)) for _ in range(_LAG)]
    length, delay = channel.extent(kernel.sample), _LAG * (sections - 1)

    def step(sample: Var, active: Var | None = None) -> Var:
        x = shuffle(sample.repeated(sections), outputs[0].value, [0, *range(sections, 2 * sections - 1)])
        y = cascade.step(x, active)
        for older, newer in zip(outputs, [*(variable.value for variable in outputs[1:]), y]):
            older.value = newer
        return y.lane(sections - 1)

    def partly_filled(start: Var | int, stop: Var | int) -> None:
        with loop(start, stop) as time:
            sample = Variable(zero)
            with when(time < length):
                sample.value = channel.at(kernel.sample, time).value(kernel.source)
            times = time - literal(range(0, delay + 1, _LAG))
            y = step(sample.value, (times >= 0) & (times < length))
            with when(time >= delay):
                channel.at(kernel.sample, time - delay).store(kernel.store, y)

    if delay:
        partly_filled(0, delay)
    with loop(delay, length) as time:
        y = step(channel.at(kernel.sample, time).value(kernel.source))
        channel.at(kernel.sample, time - delay).store(kernel.store, y)
    if delay:
        partly_filled(maximum(length, delay), length + delay)
    cascade.save(kernel, lanes)


def _abreast(kernel: Filtering, group: Point, band: Band, sections: int) -> None:
    """A lane for each channel. Squares of samples are turned on their way in, and back on their way out."""
    side = band.side
    channels = band.lanes(group)
    lanes = [[channel.at(kernel.section, number) for channel in channels] for number in range(sections)]
    cascade = [_Section(kernel, points) for points in lanes]
    square = local_array(kernel.source.dtype, side * side)
    for strip in strips(group, kernel.sample, side):
        for lane, line in band.every_lane(strip):
            (square + lane * side).store(line.vector(kernel.source))
        turn(square, side)
        with loop(strip.lanes if strip.count is None else strip.count) as time:
            x = (square + time * side).load(side)
            for section in cascade:
                x = section.step(x)
            (square + time * side).store(x)
        turn(square, side)
        for lane, line in band.own_lanes(strip):
            line.store(kernel.store, (square + lane * side).load(line.lanes))
    for section, points in zip(cascade, lanes):
        section.save(kernel, points)
