"""What the fuzzers share: running seeds in capped children, the command line, and the tally.

A campaign gives, for each seed, how its case ended, a report if that was badly, and counts of what it met,
by a topic and a label.
"""

import argparse
import itertools
import os
import traceback
import warnings
from collections import Counter
from contextlib import contextmanager, suppress
from unittest.mock import patch

from argand.engine import CompilerWarning
from tests.fuzz.capped import GIGABYTE, Crash, capped

FAULT = "FAULT"

_BATCH = 250


def settings_of(seed):
    """The periods share no factor with each other, nor with those that choose a draft's kind."""
    return {
        "isa": ("avx512", "avx2")[seed % 2],
        "threads": 2 if seed % 11 < 3 else 1,
        # Without guard pages, buffers share memory, which must be tested too.
        "guard": ("end", "", "start", "end", "", "end", "start", "end", "")[seed % 9],
    }


@contextmanager
def strictly(isa, guard):
    """Compile for this width, with these guard pages and no disk cache. The compiler may not warn."""
    variables = {"ARGAND_ISA": isa, "ARGAND_GUARD_PAGES": guard, "ARGAND_CACHE_DIR": ""}
    with warnings.catch_warnings(action="error", category=CompilerWarning), patch.dict(os.environ, variables):
        yield


def in_batches(trial, seeds, memory=2 * GIGABYTE):
    """The campaign of `trial`, which gives a seed's outcome and counts, or raises. A crash halves a batch."""
    for first in range(0, len(seeds), _BATCH):
        yield from _batch(trial, seeds[first : first + _BATCH], memory)


def _batch(trial, seeds, memory):
    try:
        return capped(_trials, trial, seeds, memory=memory, seconds=60 + 2 * len(seeds))
    except Crash as crash:
        halves = (seeds[: len(seeds) // 2], seeds[len(seeds) // 2 :]) if len(seeds) > 1 else ()
        ends = [end for half in halves for end in _batch(trial, half, memory)]
        if not any(report for _, report, _ in ends):
            ends[:1] = [(FAULT, f"seeds {seeds}: {crash}", {})]
        return ends


def _trials(trial, seeds):
    ends = []
    for seed in seeds:
        try:
            outcome, counts = trial(seed)
            ends.append((outcome, "", counts))
        except Exception:
            ends.append((FAULT, f"seed {seed}, {settings_of(seed)}\n{traceback.format_exc(-3)}", {}))
    return ends


def command_line(module, description, count):
    parser = argparse.ArgumentParser(f"python -m {module}", description=description)
    parser.add_argument("--count", type=int, default=count)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    return parser


def tallied(cases, campaign, first, count, **options):
    """Print a campaign's reports and counts, and give the exit status. Ctrl-C ends it early."""
    tally, met = Counter(), Counter()
    with suppress(KeyboardInterrupt):
        for outcome, report, counts in campaign(range(first, first + count), **options):
            tally[outcome] += 1
            met.update(counts)
            if report:
                print(report, flush=True)
            if tally.total() % 250 == 0 or tally.total() == count:
                print(f"{tally.total()} {cases}: {dict(sorted(tally.items()))}", flush=True)
    for topic, group in itertools.groupby(sorted(met.items()), lambda item: item[0][0]):
        print(f"{topic}: {'; '.join(f'{label} ({number})' for (_, label), number in group)}")
    if never := [f"{topic}={label}" for (topic, label), number in met.items() if not number]:
        print("offered but never taken:", *never)
    return int(FAULT in tally or tally.total() < count)
