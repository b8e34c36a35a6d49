"""Each generator against the NumPy kernels, under guard pages, on operators that lead to it.

The seeds give odd, empty and open sizes, every dtype, NaN and infinity, both widths, and 1 and 2 threads.
"""

import pytest

from tests.fuzz import growth, layers, steps
from tests.fuzz.draft import Unfit
from tests.fuzz.random_graphs import compare

# The steps, and the kinds of kernel that they must reach.
FAMILIES = {
    "arithmetic": ([steps.arithmetic, steps.division, steps.bits, steps.where, steps.conversion], "loops"),
    "functions": ([steps.smooth, steps.stepwise, steps.unary], "loops"),
    "transposes": ([steps.transpose], "loops transpose"),
    "views": ([steps.slice_, steps.reshape, steps.repeat, steps.positional], "loops"),
    "assemblies": ([steps.concatenate, steps.pad, steps.split], "loops"),
    "reductions": ([steps.reduction], "reduction"),
    "products": ([layers.product], "contraction reduction"),
    "8-bit products": ([layers.integer_product, layers.integer_convolution], "contraction"),
    "convolutions": ([layers.convolution], "contraction reduction"),
    "transposed convolutions": ([layers.transposed_convolution], "contraction"),
    "pooling": ([layers.pooling], "reduction"),
    "rows": ([layers.rows], "rows reduction"),
    "channel norms": ([layers.channel_norm], "reduction"),
    "scans": ([steps.scan], "scan"),
    "sorts": ([steps.sort], "sort"),
    "gathers": ([steps.gather], "loops"),
    "scatters": ([steps.scatter], "updates"),
    "sizes from data": ([steps.sized_by_data], "compaction"),
    "recurrences": ([layers.recurrent], "contraction"),
    "control": ([growth.branch, growth.loop, growth.scan], "loops"),
}

QUICK, LONG = range(8), range(8, 40)


def kernels_reached(family, seeds):
    """Each seed is one step of the family, and now and then elementwise work for its epilogue."""
    reached = set()
    for seed in seeds:
        draft = grown(FAMILIES[family][0], seed)
        guard, threads = ("end", "end", "start")[seed % 3], 1 + (seed % 8 > 5)
        work = compare(draft, ("avx512", "avx2")[seed % 2], threads, guard)
        reached |= {what.split()[0] for what in work}
    return reached


def grown(choices, seed):
    for attempt in range(20):
        draft = growth.started(seed + 35_000 * attempt)  # Of the same kind as the seed's own.
        growth.grow(draft, 1, dict.fromkeys(choices, 1))
        if draft.nodes:
            growth.grow(draft, draft.between(0, 1), {steps.arithmetic: 1})
            return draft
    raise Unfit


@pytest.mark.parametrize("family", FAMILIES)
def test_a_few_cases(family):
    assert kernels_reached(family, QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_enough_cases_to_reach_each_kernel(family):
    assert kernels_reached(family, LONG) >= set(FAMILIES[family][1].split())
