"""Damage real models, and run each on both engines in a capped child process.

A case passes if it runs, or is refused with one of Argand's own errors. Each is made from its seed alone.
"""

import contextlib
import random
import sys
import threading
import warnings

import numpy as np
from onnx import numpy_helper

import argand
from argand.engine.engine import CompilerWarning
from argand.types.errors import ArgandError, Fail
from benchmarks.models import MODELS, cache_folder
from tests.fuzz.campaigns import FAULT, command_line, tallied
from tests.fuzz.capped import GIGABYTE, Crash, capped
from tests.fuzz.damage import damaged

MEMORY, SECONDS = 3 * GIGABYTE, 90
PATIENCE = 20
"""Damage can ask for endless work, as a trip count can. After so many seconds, a run is told to stop."""

PUBLISHED = {"silero": 30, "whisper_mel": 30, "mobilenet_v2": 3, "minilm_int8": 3, "minilm": 1, "piper": 1}
"""How often each is chosen. The large ones take seconds to compile."""

LENGTHS = {"whisper_mel": 1600, "minilm": 8, "minilm_int8": 8, "piper": 6}


def published(rng):
    weights = PUBLISHED | ({"gtcrn": 3} if MODELS["gtcrn"].local_path() else {})
    (name,) = rng.choices(list(weights), weights.values())
    return name, MODELS[name].path().read_bytes(), MODELS[name].feeds(LENGTHS.get(name))


def exported(rng):
    """These have functions, and a signature in their metadata."""
    from tests.exported import NAMES, exported_workload

    name = rng.choice(NAMES)
    cache_folder().mkdir(parents=True, exist_ok=True)
    file = exported_workload(cache_folder() / "fuzz", name, dynamic=True)
    return name, file.path.read_bytes(), file.feeds


def backend(rng):
    """A case of ONNX's suite, so that every operator is reached. Some of its feeds become constants."""
    from tests.conformance.suite import as_value, cases

    name = rng.choice(list(cases()))
    case = cases()[name]
    model = type(case.model).FromString(case.model.SerializeToString())
    feeds = dict(zip((each.name for each in model.graph.input), as_value(list(case.data[0][0]))))
    for value in model.graph.input[1:]:
        if isinstance(feeds.get(value.name), np.ndarray) and rng.random() < 0.7:
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(value.name), value.name))
            model.graph.input.remove(value)
    return name, model.SerializeToString(), feeds


SOURCES = {"published": (published, 3), "exported": (exported, 2), "backend": (backend, 15)}


def case_of(seed, sources):
    """What the case is, the damaged file, and the feeds of the sound one."""
    rng = random.Random(seed)
    (source,) = rng.choices(*zip(*map(SOURCES.get, sources)))
    name, contents, feeds = source(rng)
    contents, faults = damaged(contents, rng)
    return f"{name}: {'; '.join(faults)}", contents, feeds


def trial(contents, feeds):
    """How it ended: `ran`, or the step that refused it."""
    warnings.simplefilter("ignore")
    warnings.simplefilter("error", CompilerWarning)
    levels = argand.GraphOptimizationLevel
    try:
        sessions = [
            argand.InferenceSession(
                contents, argand.SessionOptions(graph_optimization_level=level, intra_op_num_threads=1)
            )
            for level in (levels.ORT_DISABLE_ALL, levels.ORT_ENABLE_ALL)
        ]
    except ArgandError:
        return "refused at load"
    expected, actual = (run_for_a_while(session, feeds) for session in sessions)
    repr(sessions[1].get_outputs())  # Which infers their shapes.
    for look in (sessions[1].explain, sessions[1].get_modelmeta, sessions[1].stream):
        with contextlib.suppress(ArgandError):
            look()
    if isinstance(expected, Fail) or isinstance(actual, Fail):
        return "stopped, or out of memory"
    if isinstance(expected, ArgandError):
        return "refused when run"  # The compiler may still run it, if no output needs the node at fault.
    assert not isinstance(actual, ArgandError), f"only the compiler refuses it: {actual}"
    assert forms(actual) == forms(expected), f"the engines differ: {forms(actual)}, {forms(expected)}"
    return "ran"


def run_for_a_while(session, feeds):
    options = argand.RunOptions()
    timer = threading.Timer(PATIENCE, setattr, (options, "terminate", True))
    timer.start()
    try:
        taken = {each.name for each in session.get_inputs()}
        return session.run(None, {name: x for name, x in feeds.items() if name in taken}, options)
    except ArgandError as error:
        return error
    finally:
        timer.cancel()


def forms(outputs):
    return [(x.dtype, x.shape) if isinstance(x, np.ndarray) else type(x) for x in outputs]


def campaign(seeds, sources=tuple(SOURCES)):
    for seed in seeds:
        about, contents, feeds = case_of(seed, sources)
        try:
            yield capped(trial, contents, feeds, memory=MEMORY, seconds=SECONDS), "", {}
        except Crash as crash:
            yield FAULT, f"seed {seed}, {about}\n{crash}", {}


def main():
    parser = command_line("tests.fuzz.damaged_models", __doc__, count=3000)
    parser.add_argument("--sources", nargs="+", choices=SOURCES, default=list(SOURCES))
    return tallied("damaged models", campaign, **vars(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
