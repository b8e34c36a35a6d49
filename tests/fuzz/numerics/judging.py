"""Holding a session to a draft's truths, over a sequence of calls."""

import numpy as np

import argand
from tests.fuzz.draft import F64
from tests.fuzz.numerics.truth import distance


def complaint(actual, truth, dtype):
    """What is wrong with a result, if anything is."""
    if (actual.dtype, actual.shape) != (dtype, truth.value.shape):
        return f"{actual.dtype}{list(actual.shape)} is not {dtype}{list(truth.value.shape)}"
    outside = truth.strays(actual)
    if not outside.any():
        return ""
    error = np.broadcast_to(truth.error, actual.shape)
    with np.errstate(all="ignore"):
        excess = np.where(outside, distance(actual.astype(F64), truth.value) / (error + 1e-300), -1)
    at = np.unravel_index(excess.argmax(), actual.shape)
    return (
        f"{outside.sum()} of {actual.size} stray, and {list(map(int, at))} is {actual[at]}, "
        f"not {truth.value[at]} ± {error[at]:.2g}"
    )


def judge(draft, model, inputs, outputs, threads):
    """Raises unless each call is right. Gives the lines of `explain` for all the plans that were met.

    The first call is made again at the end, perhaps for one output or in Fortran's order. None is judged
    before then, so that it shows if a call depends on an earlier one, or spoils its results or its inputs.
    """
    options = argand.SessionOptions(
        intra_op_num_threads=threads, use_deterministic_compute=draft.deterministic
    )
    session, calls, plans = argand.InferenceSession(model, options), [], []
    again = (0, [draft.pick(*outputs)] if draft.chance(0.1) else outputs, draft.pick("C", "F"))
    for run, wanted, order in [*((run, outputs, "C") for run in range(draft.runs)), again]:
        feeds = {x.name: np.array(x.arrays[run], order=order) for x in inputs}
        calls.append((run, wanted, feeds, session.run([y.name for y in wanted], feeds)))
        plans.append(session.explain())
    for number, (run, wanted, feeds, results) in enumerate(calls):
        for x in inputs:
            assert feeds[x.name].tobytes() == x.arrays[run].tobytes(), f"call {number} changed {x.name}"
        for actual, y in zip(results, wanted, strict=True):
            wrong = complaint(actual, y.truths[run], y.dtype)
            assert not wrong, f"{y.name} in call {number}: {wrong}\n{plans[number]}"
    return {line for plan in plans for line in plan.splitlines()}
