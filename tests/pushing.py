"""Feeding signals in pieces: to Argand's streams, and by the documented steps to any runtime."""

import itertools
import json

import numpy as np

import argand


def on_numpy(model):
    options = argand.SessionOptions()
    options.graph_optimization_level = argand.GraphOptimizationLevel.ORT_DISABLE_ALL
    return argand.InferenceSession(model, options)


def piece(x, axis, start, stop=None):
    return x[(slice(None),) * axis + (slice(start, stop),)]


def cuts(rng, length, sizes=(0, 1, 1, 2, 3, 7, 20)):
    """Where pieces begin and end. Some are empty, and some one element."""
    places = [0]
    while places[-1] < length:
        places.append(min(places[-1] + int(rng.choice(sizes)), length))
    return places


def pushed(stream, feeds, places):
    """Every output, from pushes and a flush. `places` cut the first signal, and the others in proportion.

    No output may lag by more than the stream's latency.
    """
    inputs, outputs, names = stream.timing.inputs, stream.timing.outputs, [y.name for y in stream.outputs]
    pieces, counts = [], dict.fromkeys(names, 0)

    def named(results):
        return dict(zip(names, results if len(names) > 1 else [results], strict=True))

    for start, stop in itertools.pairwise(places):
        parts = dict(feeds)
        for x in inputs:
            ends = (None if at == places[-1] else -(-at * x.rate // inputs[0].rate) for at in (start, stop))
            parts[x.name] = piece(feeds[x.name], x.axis, *ends)
        pieces.append(named(stream.push(*(parts[x.name] for x in stream.inputs))))
        come = min(min(stop * x.rate / inputs[0].rate, feeds[x.name].shape[x.axis]) / x.rate for x in inputs)
        for y in outputs:
            counts[y.name] += pieces[-1][y.name].shape[y.axis]
            assert counts[y.name] / y.rate >= come - stream.latency / inputs[0].rate - 1e-9, "it lags too far"
    pieces.append(last := named(stream.flush()))
    return last | {y.name: np.concatenate([each[y.name] for each in pieces], y.axis) for y in outputs}


def stepped(session, feeds, periods=1):
    """Every output, by the steps that docs/streamable.md gives for a runtime other than Argand."""
    timing = json.loads(session.get_modelmeta().custom_metadata_map["argand.timing"])
    periods, sizes = timing["periods"] or periods, {}
    for x in session.get_inputs():
        sizes |= dict(zip(x.shape, feeds[x.name].shape)) if x.name in feeds else {}
    dtypes = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(int64)": np.int64}
    state = {
        x.name: np.zeros([n if isinstance(n, int) else sizes[n] for n in x.shape], dtypes[x.type])
        for x in session.get_inputs()
        if x.name not in feeds
    }
    lengths = [feeds[x["name"]].shape[x["axis"]] for x in timing["inputs"]]
    names, steps = [y.name for y in session.get_outputs()], []
    while not 0 < state["stream.total"][0] <= state["stream.position"][0]:
        parts = dict(feeds)
        for x, length in zip(timing["inputs"], lengths):
            places = (state["stream.position"] * x["rate"] - x["skip"]) + np.arange(periods * x["rate"])
            parts[x["name"]] = np.take(feeds[x["name"]], places, x["axis"], mode="clip")
            np.moveaxis(parts[x["name"]], x["axis"], 0)[(places < 0) | (places >= length)] = 0
            if places[-1] >= length:
                state["stream.length"] = np.array(lengths)
        steps.append(dict(zip(names, session.run(None, parts | state))))
        state = {name: steps[-1][f"next.{name}"] for name in state}
        assert state["stream.total"][0] >= 0
    for y, length in zip(timing["outputs"], state["stream.total"][1:]):
        whole = np.concatenate([step[y["name"]] for step in steps], y["axis"])
        steps[-1][y["name"]] = piece(whole, y["axis"], y["skip"], y["skip"] + length)
    return steps[-1]
