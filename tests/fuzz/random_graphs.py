"""Run random valid graphs on the compiler, in capped child processes, and compare with the interpreter.

A case is made from its seed alone, which also chooses the vector width, the threads, the guard pages, and
the options that the planner is forced to take. The verifier runs after every pass.
"""

import argparse
import itertools
import os
import sys
import traceback
import warnings
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import onnx

from argand.engine import CompilerWarning, CpuBackend, Engine
from argand.program.steering import Steering
from argand.rewrite import optimise
from tests.fuzz.capped import Crash, capped
from tests.fuzz.choices import Chooser, random_draft
from tests.fuzz.draft import bound, wide

_BATCH = 50
_STEPS = 4
"""A step is a node or a few. With this many, a case takes less than a tenth of a second."""

_MARGIN = 3
"""A draft's errors are estimated by shaking its inputs once, so they are not quite bounds."""


class StrictEngine(Engine):
    def _interpret(self, inputs):
        raise AssertionError("the compiled program gave up on valid inputs")


def settings_of(seed):
    """The periods share no factor with each other, nor with those that choose a draft's kind."""
    return {
        "isa": ("avx512", "avx2")[seed % 2],
        "threads": 2 if seed % 11 < 3 else 1,
        # Without guard pages, buffers share memory, which must be tested too.
        "guard": ("end", "", "start", "end", "", "end", "start", "end", "")[seed % 9],
    }


def chooser_of(seed, threads=1):
    """In 3 cases of 13 every decision is left to cost."""
    return Chooser(seed, (0, 0.1, 0.3, 1, 0.5, 0.3)[seed % 13 % 6], **_sharing(threads))


def _sharing(threads):
    return {"open_sizes": True} | ({"threads": "always"} if threads > 1 else {})


def compare(draft, isa, threads=1, guard="end", chooser=None, **fixed):
    """Raises unless the compiler agrees with the draft in each of its runs. Gives the engine's work."""
    model, inputs, outputs = draft.finished()
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="error", category=CompilerWarning))
        stack.enter_context(patch.dict(os.environ, ARGAND_GUARD_PAGES=guard))
        stack.enter_context(
            patch("argand.engine.engine._FIXED_PLANS", 0)
        )  # Sizes are open from the first run.
        stack.enter_context(Steering(chooser or Chooser(**_sharing(threads), **fixed), verify=True))
        engine = StrictEngine(optimise(bound(model)), CpuBackend(threads, isa))
        try:
            for run in range(draft.runs):
                results = engine.run([x.arrays[run] for x in inputs])
                for actual, y in zip(results, outputs, strict=True):
                    _check(actual, y.arrays[run], _MARGIN * y.error, f"{y.name} in run {run}")
        except Exception as error:
            error.add_note(f"{_text(model)}\n{engine.explain()}")
            raise
    return [work.what for work in engine.work()]


def _check(actual, expected, tolerance, what):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{what}: {actual!r}, {expected!r}"
    )
    if expected.dtype.kind in "biu":
        assert np.array_equal(actual, expected), f"{what}: {actual!r} is not {expected!r}"
    elif not np.isclose(wide(actual), wide(expected), 0, tolerance, equal_nan=True).all():
        np.testing.assert_allclose(wide(actual), wide(expected), rtol=0, atol=tolerance, err_msg=what)


def _text(model):
    """The model, less the contents of its weights."""
    weights = (onnx.numpy_helper.to_array(x) for x in model.graph.initializer)
    listed = [
        f"{x.name} = {y.tolist() if y.size <= 8 else f'{y.dtype}{list(y.shape)}'}"
        for x, y in zip(model.graph.initializer, weights)
    ]
    bare = onnx.helper.make_graph(model.graph.node, "random", model.graph.input, model.graph.output)
    return f"{onnx.printer.to_text(bare)}\n{', '.join(listed)}"


def trials(seeds, most_steps):
    """For each seed: how its case ended, a report if that was badly, and the count of its options."""
    ends = []
    for seed in seeds:
        settings = settings_of(seed)
        chooser = chooser_of(seed, settings["threads"])
        try:
            work = compare(random_draft(seed, most_steps), **settings, chooser=chooser)
            end = "partly on NumPy" if any("NumPy" in what for what in work) else "native", ""
        except Exception:
            end = "FAULT", f"seed {seed}, {settings}\n{traceback.format_exc(-3)}"
        ends.append((*end, chooser.counts))
    return ends


def campaign(seeds, most_steps=_STEPS):
    """As `trials`, in batches. One that crashes is tried again seed by seed."""
    for first in range(0, len(seeds), _BATCH):
        batch = seeds[first : first + _BATCH]
        try:
            yield from capped(trials, batch, most_steps, seconds=30 + 2 * len(batch))
        except Crash as crash:
            ends = (
                [end for seed in batch for end in campaign([seed], most_steps)]
                if len(batch) > 1
                else [("", "", {})]
            )
            if not any(report for _, report, _ in ends):
                ends[0] = "FAULT", f"seeds {batch}: {crash}", {}
            yield from ends


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz.random_graphs", description=__doc__)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--steps", type=int, default=_STEPS, help="the most by which a graph grows")
    arguments = parser.parse_args()
    tally, options = Counter(), Counter()
    for outcome, report, counts in campaign(
        range(arguments.first, arguments.first + arguments.count), arguments.steps
    ):
        tally[outcome] += 1
        options.update(counts)
        if report:
            print(report, flush=True)
        if tally.total() % 500 == 0 or tally.total() == arguments.count:
            print(f"{tally.total()} random graphs: {dict(sorted(tally.items()))}", flush=True)
    for name, group in itertools.groupby(sorted(options.items()), lambda item: item[0][0]):
        print(f"{name}: {', '.join(f'{option} ({count})' for (_, option), count in group)}")
    print("offered but never taken:", *(f"{name}={option}" for (name, option), n in options.items() if not n))
    return int("FAULT" in tally)


if __name__ == "__main__":
    sys.exit(main())
