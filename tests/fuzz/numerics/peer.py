"""ONNX Runtime as a second opinion, since the float64 values mostly come from Argand's own NumPy kernels.

It is held to the same bounds. If it leaves them or refuses the graph, each node is tried alone, and whatever
a node then does wrong must be one of `DEPARTURES`.
"""

import numpy as np
import onnxruntime

from tests.fuzz.draft import BF16, F16, as_text
from tests.fuzz.numerics.departures import DEPARTURES, Case
from tests.fuzz.numerics.judging import complaint


def second_opinion(draft, model, inputs, outputs):
    """What ORT made of it, as pairs of a topic and a label. Raises if it differs for no listed reason."""
    if any(_traps(draft, node) for node in model.graph.node):
        return {("ORT refuses", "an Einsum or a Scan of empty tensors, of which it may die")}
    results = _on_ort(model, inputs, draft.runs)
    refused = None in results
    if not refused and not any(
        complaint(actual, y.truths[run], y.dtype)
        for run, ys in enumerate(results)
        for actual, y in zip(ys, outputs)
    ):
        return {("ORT", "agrees")}
    labels = {label for formula in draft.formulas for label in _alone(draft, formula)}
    if not labels and refused:
        return {("ORT refuses", "the graph, but agrees on each node")}
    if not labels and any(x.dtype == F16 for x in draft.known.values()):
        return {("ORT departs", "float16 is rounded between nodes, on each of which it agrees")}
    assert labels, "ORT agrees on each node, but not on the graph"
    return labels


def _traps(draft, node):
    return node.op_type in ("Einsum", "Scan") and any(
        not a.size for x in draft.read_by(node) for a in x.arrays
    )


def _on_ort(model, inputs, runs):
    """The results of each run, or `None` for one that it refuses."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    results = [None] * runs
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception:
        return results
    for run in range(runs):
        try:
            results[run] = session.run(None, {x.name: np.array(x.arrays[run], order="C") for x in inputs})
        except Exception:
            continue
    return results


def _alone(draft, f):
    """The labels of one node, which is given its true inputs, rounded."""
    reads, outputs = draft.read_by(f.node), [draft.known[name] for name in f.node.output]
    if any(x.dtype == BF16 for x in (*reads, *outputs)):
        yield "ORT refuses", "bfloat16, which its Python lacks"
        return
    model, inputs = draft.closed([f.node], outputs, [x for x in reads if x not in draft.constants])
    for run, results in enumerate(_on_ort(model, inputs, draft.runs)):
        xs = [draft.known[name].arrays[run] if name else None for name in f.node.input]
        if results is None:
            empty = any(not x.arrays[run].size for x in (*reads, *outputs))
            yield "ORT refuses", "an empty tensor" if empty else "a node's dtype or attributes"
        elif all(x.is_finite or x.dtype != F16 for x in reads):  # Else it was in range only while wide.
            for place, (actual, y) in enumerate(zip(results, outputs)):
                case = Case(f, xs, place, actual)
                if wrong := complaint(actual, case.truth(), y.dtype):
                    cause = next((cause for cause, applies in DEPARTURES.items() if applies(case)), None)
                    assert cause, f"ORT's {y.name} in run {run}: {wrong}\n{as_text(model)}"
                    yield "ORT departs", cause
