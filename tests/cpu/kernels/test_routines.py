"""Kernels share a function if their fingerprints agree, so those must hold all that a generator sees."""

import dataclasses

import numpy as np
import pytest

from argand.cpu.kernels.routines import Routines, fingerprint
from argand.cpu.machine import Machine, machine_of
from argand.cpu.tactics import schedule
from argand.llvm.language import Module
from argand.llvm.targets import named_target
from argand.lower import lower
from argand.program.graph import Value
from argand.program.steering import Steering
from argand.program.target import Target
from argand.rewrite import optimise
from argand.schedule.ir import Buffer, Launch, parts, walk
from tests.cpu.programs import open_size
from tests.fuzz.choices import Chooser, random_draft
from tests.fuzz.draft import bound
from tests.program.support import built

MACHINE = machine_of(named_target("avx2"))


def launches(program):
    return [
        action
        for action in walk(schedule(program, named_target("avx2")).actions)
        if isinstance(action, Launch)
    ]


def written(launch):
    """Its fingerprint, and its code in a module of its own."""
    symbols = Routines(module := Module(), MACHINE).of(launch).symbols
    return fingerprint(launch, symbols), str(module)


@pytest.mark.parametrize("seed", range(0, 68, 17))
def test_code_depends_on_no_steering_and_on_no_constant(seed):
    model, inputs, _ = random_draft(seed, 6).finished()
    values = {x.name: Value(x.dtype, x.arrays[0].shape) for x in inputs}
    program, _ = lower(optimise(bound(model)), values)
    with Steering(Chooser(seed, 0.5)):
        first = launches(program)
    with Steering(Chooser(seed, 0.5)):
        second = launches(program)
    for buffer in parts(second):
        if isinstance(buffer, Buffer) and buffer.contents is not None:
            buffer.contents = object()
    with Steering() as seen:
        assert first and list(map(written, first)) == list(map(written, second))
    assert not seen.decisions


def test_whatever_differs_is_in_the_fingerprint():
    def only(function, *shapes, dtype=np.float32, **force):
        with Steering(force):
            return written(launches(built(function, *shapes, dtype=dtype))[-1])[0]

    def product(a, b):
        return a @ b

    found = [
        *(only(lambda x, n=n: x[:8] * n, (9,)) for n in (0.0, -0.0, 2.0)),
        only(lambda x: x[:8] * 2, (10,)),
        only(lambda x: x[:8] * 2, (9,), dtype=np.float64),
        only(lambda x: x[:8] * 2, (9,), threads="always"),
        *(only(lambda x: x * 2, (open_size("n", hint),)) for hint in (9, 90_000)),
        *(only(product, (9, 9), (9, 40), product_unroll=count) for count in (1, 2)),
    ]
    assert len(set(found)) == len(found)


def test_every_cost_has_its_source():
    costs = dataclasses.fields(Machine)[len(dataclasses.fields(Target)) :]
    assert len(costs) > 30 and all(cost.metadata["source"] for cost in costs)
