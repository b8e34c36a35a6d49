"""Loading and storing a vector, wherever its elements lie."""

from __future__ import annotations

from collections.abc import Sequence

from argand.llvm.language import Pointer, Var, Variable, join, lane_numbers, otherwise, shuffle, when


def load_strided(first: Pointer, stride: Var | int, lanes: int, mask: Var | None) -> Var:
    """Evenly spaced elements. Nothing is read outside the span from the first to the last."""
    known = stride if isinstance(stride, int) else None
    if lanes == 1 or known == 0:
        return first.load()
    if known == 1:
        return first.load(lanes, mask)
    if mask is not None:
        return first.gather(lane_numbers(lanes) * stride, mask)
    if known == -1:
        backwards = (first + (1 - lanes)).load(lanes)
        return shuffle(backwards, backwards, range(lanes - 1, -1, -1))
    if known == 2:
        low, high = first.load(lanes), (first + (lanes - 1)).load(lanes)
        return shuffle(low, high, [at if at < lanes else at + 1 for at in range(0, 2 * lanes, 2)])
    return join([first[stride * lane] for lane in range(lanes)])


def store_strided(first: Pointer, stride: Var | int, value: Var, mask: Var | None) -> None:
    if value.lanes == 1 or (isinstance(stride, int) and stride == 1):
        first.store(value, mask)
    elif mask is not None:
        first.scatter(lane_numbers(value.lanes) * stride, value, mask)
    else:
        for lane in range(value.lanes):
            first[stride * lane] = value.lane(lane)


def _side_by_side(offsets: Var) -> Var:
    return ~(offsets - lane_numbers(offsets.lanes)).differs(offsets.lane(0)).any()


def gathered(base: Pointer, offsets: Var, at_once: bool) -> Var:
    """On some processors, the instruction that gathers is slower than loading lane by lane."""
    return base.gather(offsets) if at_once else join([base[offsets.lane(at)] for at in range(offsets.lanes)])


def load_scattered(base: Pointer, offsets: Var, mask: Var | None, at_once: bool) -> Var:
    """Elements anywhere. They are often neighbours all the same, as in the middle of a padded row."""
    if mask is not None:
        return base.gather(offsets, mask)
    result = Variable(base.zeros(offsets.lanes))
    with when(_side_by_side(offsets)):
        result.value = (base + offsets.lane(0)).load(offsets.lanes)
    with otherwise():
        result.value = gathered(base, offsets, at_once)
    return result.value


def store_scattered(base: Pointer, offsets: Var, value: Var, mask: Var | None) -> None:
    if mask is not None:
        return base.scatter(offsets, value, mask)
    with when(_side_by_side(offsets)):
        (base + offsets.lane(0)).store(value)
    with otherwise():
        base.scatter(offsets, value)
    return None


def store_interleaved(first: Pointer, values: Sequence[Var]) -> None:
    """Lane 0 of each vector, then lane 1 of each, and so on. Their number is a power of two."""
    count, lanes = len(values), values[0].lanes
    while len(values) > 1:
        values = [shuffle(a, b, range(2 * a.lanes)) for a, b in zip(values[::2], values[1::2])]
    order = [part * lanes + lane for lane in range(lanes) for part in range(count)]
    first.store(shuffle(values[0], values[0], order))


def zipped(rows: Sequence[Var], run: int = 1) -> list[Var]:
    """As many vectors, which hold `run` lanes of each row in turn. Their number is a power of two."""
    rows, lanes, half = list(rows), rows[0].lanes, len(rows) // 2
    low = [lane // (2 * run) * run + lane % run + lane // run % 2 * lanes for lane in range(lanes)]
    for _ in range(half.bit_length()):
        pairs = zip(rows, rows[half:])
        rows = [shuffle(a, b, [at + skip for at in low]) for a, b in pairs for skip in (0, lanes // 2)]
    return rows


def transposed(rows: Sequence[Var]) -> list[Var]:
    """The columns of a square. Squares of 16 bytes turn first, since shuffles within them are cheapest.

    `zips` are x86's `unpacklo` and `unpackhi`, Arm's `zip1` and `zip2`: in each 16 bytes, `abcd` and `ABCD`
    give `aAbB` and `cCdD`. `unzips` take the even and the odd 16 bytes of two rows, as `vperm2f128` and
    `vshuff32x4` do.
    """
    rows, lanes = list(rows), len(rows)
    small = min(16 // rows[0].dtype.itemsize, lanes)
    half = small // 2
    low = [lane // small * small + lane % small // 2 + lane % 2 * lanes for lane in range(lanes)]
    zips = low, [lane + half for lane in low]
    for _ in range(small.bit_length() - 1):
        firsts = [row // small * small + row % small // 2 for row in range(lanes)]
        rows = [shuffle(rows[at], rows[at + half], zips[row % 2]) for row, at in enumerate(firsts)]
    # The same again with whole squares, but unzipping, which x86 does in one instruction.
    count = lanes // small
    even = [2 * (lane // small) * small + lane % small for lane in range(lanes)]
    unzips = even, [lane + small for lane in even]
    for _ in range(count.bit_length() - 1):
        rows = [
            shuffle(rows[even[row] % lanes], rows[even[row] % lanes + small], unzips[2 * row // lanes])
            for row in range(lanes)
        ]
    return rows
