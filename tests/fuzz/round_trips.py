"""Lower random graphs, write the programs back as ONNX, and run that on the interpreter and on ORT."""

import argparse
import sys
import traceback
from collections import Counter

from argand.interpret import Interpreter
from argand.lower import lower
from argand.program.builder import Check
from argand.types.errors import ArgandError
from tests.fuzz.draft import BF16, bound
from tests.fuzz.growth import random_draft
from tests.fuzz.random_graphs import _MARGIN, _check
from tests.lifted import feeds_of, lifted, portable_session, stand_in


def round_trip(seed, most_steps=4):
    """Raises unless the written model agrees with the draft. Says how far the case went."""
    draft = random_draft(seed, most_steps)
    original, inputs, outputs = draft.finished()
    samples = {x.name: x.arrays[0] for x in inputs}
    program, cut = lower(bound(original), {x.name: stand_in(x.arrays) for x in inputs}, samples)
    if cut.interpreted:
        return "no native form"
    model = lifted(program)
    expected = [draft.known[name] for name in cut.outputs]
    may_refuse = any(
        isinstance(step.primitive, Check) and not step.primitive.message for step in program.walk()
    )

    def agrees(results, run):
        for actual, y in zip(results, expected, strict=True):
            _check(actual, y.arrays[run], _MARGIN * y.error, f"{y.name} in run {run}")

    interpreter, runs = Interpreter(bound(model)), {}
    for run in range(draft.runs):
        arrays = [x.arrays[run] for x in inputs]
        try:
            agrees(interpreter.run(arrays), run)
            runs[run] = feeds_of(arrays)
        except ArgandError:
            if not may_refuse:
                raise
    if not runs:
        return "refused by a guard"
    # ORT's extremes and sorts pass over a NaN, and its Python has no bfloat16.
    if draft.special or any(x.dtype == BF16 for x in (*inputs, *outputs)):
        return "on the interpreter"

    def is_right_on_ort(model, names):
        session, is_lossy = portable_session(model)
        for run, feeds in runs.items():
            results = session.run(None, dict(zip(names, feeds.values())))
            if not is_lossy:
                agrees(results, run)
        return not is_lossy

    try:
        return "on ORT too" if is_right_on_ort(model, feeds_of(inputs)) else "on the interpreter"
    except AssertionError:
        try:
            is_right_on_ort(original, samples)
        except AssertionError:
            return "ORT is as wrong on the original"
        raise


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz.round_trips", description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--steps", type=int, default=4, help="the most by which a graph grows")
    arguments = parser.parse_args()
    tally = Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        try:
            tally[round_trip(seed, arguments.steps)] += 1
        except Exception:
            tally["FAULT"] += 1
            print(f"seed {seed}\n{traceback.format_exc(-3)}", flush=True)
    print(f"{tally.total()} round trips: {dict(sorted(tally.items()))}")
    return int("FAULT" in tally)


if __name__ == "__main__":
    sys.exit(main())
