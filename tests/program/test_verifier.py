"""A program's text, and that each kind of damage to one is noticed."""

import numpy as np
import pytest

from argand import program as p
from argand.program import printer, verifier
from argand.program.elementwise import Map
from argand.program.movement import Region, Slice, Transpose
from argand.program.reductions import Reduce
from tests.cpu.programs import open_size
from tests.program.support import assert_prints, built


def test_the_text_of_constants_checks_and_blocks():
    def function(x):
        y = p.narrow(x, 0, 1, 2) * p.constant([1, 2], np.float32) + 0.1
        return p.loop(x.shape[0], [y], lambda turn, state: p.Turn([p.maximum(state, x[turn])]))

    assert_prints(
        built(function, (open_size("n", 5),)),
        """
        program(v0: float32[n]):
          Check(condition=n - 3 >= 0, message=a slice ends past its axis)
          v1: float32[2] = Slice(v0, region=[1:3])
          v2: float32[2] = multiply(v1, [1.0, 2.0])
          v3: float32[2] = add(v2, 0.1)
          v4: float32[2] = Loop(v3, index=d0, conditional=False)
            block(v5: float32[2]):
              v6: float32[1] = Slice(v0, region=[d0:d0 + 1])
              v7: float32[2] = Broadcast(v6)
              v8: float32[2] = maximum(v5, v7)
              return v8
          return v4
        """,
    )


def test_a_name_from_a_model_stays_on_its_line():
    program = built(p.exp, (2,))
    program.steps[0].origin = "a\nb\x1b"
    assert printer.show(program).splitlines()[1].endswith(r"# 'a\nb\x1b'")


def step(number, **changes):
    return lambda program: vars(program.steps[number]).update(changes)


def result(number, **changes):
    return lambda program: vars(program.steps[number].outputs[0]).update(changes)


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda program: program.steps.reverse(), "reads a value before it is made"),
        (lambda program: program.steps.pop(), "gives a value that is not made"),
        (lambda program: program.steps.append(program.steps[0]), "that another step makes"),
        (result(4, shape=(open_size("m", 4), 1)), "uses [m], which nothing has set"),
        (result(0, dtype=np.dtype(np.int32)), "exp of '' cannot make [int32[4, 6]] from [float32[4, 6]]"),
        (step(0, primitive=Map("less")), "less of"),
        (step(1, primitive=Transpose((0, 1))), "Transpose of"),
        (step(2, primitive=Slice(Region((3, 0), (1, 1), (4, 4)))), "Slice of"),
        (result(3, shape=(4, 5)), "MatMul of"),
        (step(4, primitive=Reduce("add", (0,))), "Reduce of"),
    ],
)
def test_damage_is_noticed(damage, fault):
    program = built(lambda x: p.reduce("add", p.transpose(p.exp(x), [1, 0])[2:] @ x, 1, True), (4, 6))
    damage(program)
    assert fault in "\n".join(verifier.faults(program))
