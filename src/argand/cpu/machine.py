"""Every cost that the CPU's tactics and generators go by, each with its source."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from typing import Any

from argand.program.target import Target
from argand.schedule.ir import Apply, Load, parts

_COSTLY = frozenset(
    {"exp", "expm1", "log", "log1p", "sigmoid", "tanh", "erf", "sin", "cos", "arctan2", "power", "noise"}
    | {"tan", "arcsin", "arccos", "arctan"}
)


def _nominal(value: float) -> Any:
    return field(default=value, metadata={"source": "what recent x86 cores are said to have; not measured"})


def _calibrated(value: float) -> Any:
    return field(default=value, metadata={"source": "`calibration`; this serves where that cannot be run"})


def _estimate(value: float) -> Any:
    return field(default=value, metadata={"source": "an estimate; no measurement of it is kept"})


@dataclass(frozen=True)
class Machine(Target):
    """A target, whose own fields are read from the system, and its costs. Times are in cycles.

    No cost bears on what is right. Each only ranks options, all of which the fuzzer forces.
    """

    issue: int = _nominal(2)  # The multiply-adds that start in a cycle, and the loads.
    latency: int = _nominal(4)  # Of a multiply-add.
    line_bytes: int = _nominal(64)
    cache_way_bytes: int = _nominal(1 << 12)  # Addresses so far apart compete for a set of the first cache.
    first_cache_bytes: int = _nominal(1 << 15)  # Calibration reads it from the system.
    last_cache_bytes: int = _estimate(1 << 23)  # What a core can count on of the cache that all share.
    streamed_bytes: float = _calibrated(8)  # From memory, in a cycle.
    last_cache_rate: float = _calibrated(16)  # The same from that cache.

    half_vector: float = _calibrated(1)  # Work on a vector of half the width, as a share of a whole one's.
    gathers: bool = _calibrated(True)  # Whether the instruction for that beats loading lane by lane.
    costly_function: int = _estimate(10)  # For a vector of `exp` and its like.
    longest_chain: int = _estimate(40)  # Work that takes longer has enough in it to keep the core busy.
    gathered_lane: float = _estimate(1)
    gathered_again: int = _estimate(2)  # How often an image must be read, to be worth laying out anew.
    scattered_lane: float = _estimate(1.5)
    entering_loop: int = _estimate(3)
    folding_lanes: int = _estimate(8)  # From a vector of sums to one number.
    transposing: int = _estimate(6)  # For each vector of a square.
    least_square: int = _estimate(4)  # The side from which transposing is quicker than gathering.
    cheap_term: int = _estimate(8)  # One that takes more keeps the adders waiting, so its sum goes alone.
    unrolled: int = _estimate(36)  # The most instructions that the terms of one sum are written out to.

    grain: int = _estimate(8000)  # Handing out work and collecting its cache lines takes a few thousand.
    enough_tasks: int = _estimate(64)
    starting_kernel: int = _estimate(200)
    band_edge: int = _estimate(256)  # The elements that are lost, in effect, at the start of a run of memory.
    working_byte: float = _estimate(0.5)  # The price of working memory, beyond `modest_bytes`.
    modest_bytes: int = _estimate(1 << 21)
    piece: int = _estimate(1024)  # The elements of a long, cheap innermost axis that make one task.

    tile_row: float = _estimate(1 / 16)  # What each row of a tile adds to a step, beyond its arithmetic.
    tile_vector: float = _estimate(3 / 16)  # The same for each vector of its width.
    most_steps: int = _estimate(4)  # Of a product's depth, in one turn of its loop.
    shallow: int = _estimate(160)  # The most steps of depth beside which a looped epilogue is felt.
    widest_unpacked: int = _estimate(128)  # The columns of a right side that stays in cache as it lies.
    copied_left: int = _estimate(6)  # With so many panels, a left side that lies crosswise is copied first.
    corpus_rows: int = _estimate(16)  # A crosswise right side with so many columns for each row swaps sides.
    shared_bytes: int = _estimate(1 << 19)  # Weights from this size are too large to be packed twice.
    decoder_bytes: int = _estimate(1 << 21)  # Weights from this size get a second kernel, for a lone row.
    halved_rows: int = _estimate(64)  # With more, widening 16-bit weights costs more than it saves.
    attention_bytes: int = _estimate(1 << 21)  # Scores of up to this size are made all at once.
    attention_rows: int = _estimate(128)  # The queries of a block of larger ones.
    fewest_skipped: int = _estimate(256)  # With fewer keys, finding the hidden ones does not pay.

    winograd_point: int = _estimate(12)  # Transforming a vector at one point, with its trip to memory.
    weight_byte: float = _estimate(1)  # The price of memory, which 1-D tiles would double for little gain.
    winograd_mixing: int = _estimate(8)  # The arithmetic of that alone.
    winograd_channels: int = _estimate(16)  # With fewer, the products are too shallow to gain.

    longest_row: int = _estimate(1 << 14)  # A longer one leaves the cache between a norm's passes.
    rows_together: int = _estimate(2048)  # The elements of the short rows that take each pass in turn.
    row_vector: int = _estimate(8)
    row_ends: int = _estimate(60)
    comparing: int = _estimate(4)  # For each element that is sorted.
    ranking: int = _estimate(100)  # For each that is kept.

    fft_halving: float = _estimate(2.5)  # For a vector, in a pass of radix 2.
    fft_vector: int = _estimate(20)  # For a vector, in all the passes of a usual length.
    fft_combining: int = _estimate(150)  # For a transform that has the lanes to itself.
    cheap_end: int = _estimate(14)  # Loads or stores that take no more are written out for each leg or row.
    first_miss: int = _estimate(3)  # For a vector that is not in the first cache.
    second_miss: int = _estimate(12)
    bluestein: float = _estimate(2.5)  # As a factor: two transforms, and three multiplications.
    far_apart: float = _estimate(1.25)  # As a factor, for transforms abreast that are not neighbours.
    longest_alone: int = _estimate(1 << 17)  # From this length, threads divide one transform.
    fft_piece: int = _estimate(1 << 13)  # The places of such a transform that make one task.
    longest_tabulated: int = _estimate(1 << 22)  # The tables of a longer one are made by each run.

    def fetching(self, held: int) -> float:
        """The cycles that writing a byte and reading it again take, if so many bytes are in use between."""
        if held <= self.cache_bytes * 3 // 4:
            return 0
        from_memory = max(1 - self.last_cache_bytes / held, 0)
        missed = min(held / self.cache_bytes - 0.75, 1)
        return 2 * (from_memory / self.streamed_bytes + (missed - from_memory) / self.last_cache_rate)

    def waits_on_itself(self, expressions: Any) -> bool:
        """Whether they hold a costly function or two, and so little else that the core could do meanwhile."""
        costly = sum(isinstance(part, Apply) and part.function in _COSTLY for part in parts(expressions))
        return costly > 0 and self.cycles(expressions) <= self.longest_chain

    def cycles(self, expressions: Any) -> int:
        """Roughly what a vector of these takes."""
        work = [part for part in parts(expressions) if isinstance(part, Apply | Load)]
        costly = sum(isinstance(part, Apply) and part.function in _COSTLY for part in work)
        return 1 + len(work) + costly * (self.costly_function - 1)


@functools.cache
def machine_of(target: Target) -> Machine:
    """Unless they are calibrated already, all processors have the same costs, but for WebAssembly.

    V8 does all the loads of a turn before its arithmetic, and so spills if there are many. In Node 20 on a
    Zen 4, a GRU denoiser takes 66 ms with x86's choices, and 31 ms with these.
    """
    if isinstance(target, Machine):
        return target
    machine = Machine(**vars(target))
    return replace(machine, registers=12, most_steps=1) if target.has("simd128") else machine
