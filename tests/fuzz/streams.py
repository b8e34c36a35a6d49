"""Make random networks streamable, and hold signals that are cut at random to the offline result.

Streams run on the NumPy kernels, compiled, or on ORT. What needs the whole signal must be refused.
"""

import re
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import argand
from tests.fuzz.campaigns import command_line, in_batches, strictly, tallied
from tests.fuzz.networks import random_network
from tests.pushing import cuts, on_numpy, pushed, stepped
from tests.support import ort_session

_TOLERANCE = 1e-4


def trial(seed, most_layers=3):
    """Raises unless the contract is met. Says how far the case went."""
    network, whole = random_network(seed, most_layers)
    with tempfile.TemporaryDirectory() as folder, strictly(("avx512", "avx2")[seed // 16 % 2], ""):
        path = Path(folder, "live.onnx")
        if whole:
            with pytest.raises(argand.Unsupported, match=r"node '\w+/.* cannot stream") as refusal:
                argand.streamable(network.model(), path, network.time, verify=False)
            assert not path.exists()
            return "refused", {("refused at", re.sub(r"node '(\w+)/.*", r"\1", str(refusal.value))): 1}
        return _streamed(seed, network, path), Counter(("layers", name) for name in network.layers)


def _streamed(seed, network, path):
    model, rng = network.model(), network.rng
    if not _first_that_runs(network, offline := on_numpy(model), 100):
        return "the original takes no signal"
    report = argand.streamable(model, path, network.time, verify=seed % 8 == 0)
    if seed % 3 == 0:
        block = report.timing.inputs[0].rate * network.between(1, 3)
        report = argand.streamable(model, path, network.time, block, verify=False)
    onnx.checker.check_model(path, full_check=True)
    is_compiled = seed % 16 == 1
    stream = (argand.InferenceSession if is_compiled else on_numpy)(path).stream()
    ort = ort_session(path.read_bytes()) if seed % 4 == 2 else None
    compared = 0
    for least in (network.between(1, max(report.latency, 1)), report.latency + network.between(8, 24)):
        if not (found := _first_that_runs(network, offline, least)):
            continue
        feeds, expected = found
        results = [pushed(stream, feeds, cuts(rng, feeds["x"].shape[2]))]
        results += [stepped(ort, feeds, network.between(1, 3))] if ort else []
        for actual in results:
            for name, wanted in expected.items():
                largest = abs(wanted[np.isfinite(wanted)]).max(initial=1)
                np.testing.assert_allclose(
                    actual[name], wanted, 0, _TOLERANCE * largest, err_msg=name, strict=True
                )
        compared += 1
    assert compared, "the original ran on no signal"
    return "equal, compiled" if is_compiled else "equal, on ORT too" if ort else "equal"


def _first_that_runs(network, session, least):
    """Feeds of at least this length that the original takes, and what it gives."""
    for length in range(least, least + 60):
        sizes = {"batch": 2, "time": length, "slow": length // network.slower.get("other", 1)}
        shapes = {name: [sizes.get(n, n) for n in shape] for name, shape in network.inputs.items()}
        feeds = {name: network.rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        try:
            outputs = dict(zip((y.name for y in session.get_outputs()), session.run(None, feeds)))
        except argand.InvalidArgument:
            continue
        if all(x.size for x in (*feeds.values(), *outputs.values())):
            return feeds, outputs
    return None


def campaign(seeds, most_layers):
    return in_batches(partial(trial, most_layers=most_layers), seeds)


def main():
    parser = command_line("tests.fuzz.streams", __doc__, 2520)
    parser.add_argument("--layers", type=int, default=3, help="the most that a network has")
    arguments = parser.parse_args()
    return tallied("networks", campaign, arguments.first, arguments.count, most_layers=arguments.layers)


if __name__ == "__main__":
    sys.exit(main())
