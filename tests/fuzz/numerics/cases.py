"""Run random graphs at real sizes through a session, in capped child processes, and judge each element.

A case is made from its seed alone, which also chooses the vector width, the threads, the guard pages, and
the options that the planner is forced to take. Each count is a number of graphs.
"""

import re
from contextlib import nullcontext

from argand.program.steering import Steering
from tests.fuzz.campaigns import command_line, in_batches, settings_of, strictly, tallied
from tests.fuzz.capped import GIGABYTE
from tests.fuzz.choices import Chooser
from tests.fuzz.draft import as_text
from tests.fuzz.numerics.growth import random_draft
from tests.fuzz.numerics.judging import judge
from tests.fuzz.numerics.peer import second_opinion


def compare(draft, isa, threads=1, guard="end", chooser=None):
    """Raises at any difference that is not explained. Gives what was met, as pairs of a topic and a label."""
    model, inputs, outputs = draft.finished()
    try:
        with strictly(isa, guard), Steering(chooser) if chooser else nullcontext():
            work = judge(draft, model, inputs, outputs, threads)
        opinion = second_opinion(draft, model, inputs, outputs)
    except Exception as error:
        error.add_note(f"opset {draft.opset}, deterministic {draft.deterministic}\n{as_text(model)}")
        raise
    largest = max(array.size for x in (*inputs, *draft.tensors) for array in x.arrays)
    kernels = {("ran", kind[0]) for line in work if (kind := re.match("NumPy|[a-z_]+", line))}
    return {("largest tensor", f"under 1e{max(len(str(largest)), 3)}"), *kernels, *opinion}


def trial(seed):
    """In 4 cases of 13, some of the planner's decisions are made at random.

    In 8 of 17 one plan leaves sizes open, and in the others each shape gets its own.
    """
    fixed = {"open_sizes": seed % 17 < 8}
    chooser = Chooser(seed, {0: 0.2, 1: 0.2, 2: 0.5, 3: 1}.get(seed % 13, 0), **fixed)
    met = compare(random_draft(seed), **settings_of(seed), chooser=chooser)
    return "right", dict.fromkeys(met, 1) | {pair: min(count, 1) for pair, count in chooser.counts.items()}


def campaign(seeds):
    return in_batches(trial, seeds, memory=6 * GIGABYTE)


def main():
    parser = command_line("tests.fuzz.numerics", __doc__, count=10_000)
    return tallied("graphs", campaign, **vars(parser.parse_args()))
