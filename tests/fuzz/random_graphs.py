"""Run random valid graphs on the compiler, in capped child processes, and compare with the interpreter.

A case is made from its seed alone, which also chooses the vector width, the threads, the guard pages, and
the options that the planner is forced to take. The verifier runs after every pass. With `--gpu`, the
compiler is the GPU's, and its kernels are emulated.
"""

import sys
from functools import partial

import numpy as np

from argand.engine import CpuBackend, Engine
from argand.engine.device import DeviceEngine
from argand.program.backend import on_host
from argand.program.steering import Steering
from argand.rewrite import optimise
from tests.fuzz.campaigns import command_line, in_batches, settings_of, strictly, tallied
from tests.fuzz.choices import Chooser, random_draft
from tests.fuzz.draft import as_text, bound, wide

_STEPS = 4
"""A step is a node or a few. With this many, a case takes less than a tenth of a second."""

_MARGIN = 3
"""A draft's errors are estimated by shaking its inputs once, so they are not quite bounds."""


class StrictEngine(Engine):
    def _interpret(self, inputs):
        raise AssertionError("the compiled program gave up on valid inputs")


class StrictDeviceEngine(StrictEngine, DeviceEngine):
    def run(self, inputs):
        return list(map(on_host, self.run_resident(inputs)))


def _engine(graph, isa, threads):
    if isa != "gpu":
        return StrictEngine(graph, CpuBackend(threads, isa))
    from argand.gpu import TorchBackend

    return StrictDeviceEngine(graph, TorchBackend("cpu", generated=True))


def chooser_of(seed, threads=1):
    """In 3 cases of 13 every decision is left to cost."""
    return Chooser(seed, (0, 0.1, 0.3, 1, 0.5, 0.3)[seed % 13 % 6], **_sharing(threads))


def _sharing(threads):
    return {"open_sizes": True} | ({"threads": "always"} if threads > 1 else {})


def compare(draft, isa, threads=1, guard="end", chooser=None):
    """Raises unless the compiler agrees with the draft in each of its runs. Gives the engine's work."""
    model, inputs, outputs = draft.finished()
    with (
        strictly(isa.replace("gpu", ""), guard),
        Steering(chooser or Chooser(**_sharing(threads)), verify=True),
    ):
        engine = _engine(optimise(bound(model)), isa, threads)
        try:
            for run in range(draft.runs):
                results = engine.run([x.arrays[run] for x in inputs])
                for actual, y in zip(results, outputs, strict=True):
                    _check(actual, y.arrays[run], _MARGIN * y.error, f"{y.name} in run {run}")
        except Exception as error:
            error.add_note(f"{as_text(model)}\n{engine.explain()}")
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


def trial(seed, most_steps, gpu):
    settings = {"isa": "gpu", "threads": 1} if gpu else settings_of(seed)
    chooser = chooser_of(seed, settings["threads"])
    work = compare(random_draft(seed, most_steps), **settings, chooser=chooser)
    return "partly on NumPy" if any("NumPy" in what for what in work) else "native", chooser.counts


def campaign(seeds, most_steps=_STEPS, gpu=False):
    return in_batches(partial(trial, most_steps=most_steps, gpu=gpu), seeds)


def main():
    parser = command_line("tests.fuzz.random_graphs", __doc__, count=20_000)
    parser.add_argument(
        "--steps", dest="most_steps", type=int, default=_STEPS, help="the most by which a graph grows"
    )
    parser.add_argument("--gpu", action="store_true", help="emulate the GPU's generated kernels")
    return tallied("random graphs", campaign, **vars(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
