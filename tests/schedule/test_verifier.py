"""A schedule's text, and that each kind of damage to one is noticed."""

from dataclasses import replace

import pytest

from argand import program as p
from argand.schedule import printer, verifier
from argand.schedule.ir import Number
from argand.types.dtypes import INT32
from tests.cpu.programs import open_size
from tests.program.support import assert_text
from tests.schedule.support import scheduled
from tests.schedule.test_memory import chain


def test_the_text_of_control_flow():
    def function(x):
        (y,) = p.branch(x[0] < 0, lambda: [x], lambda: [x[1:]])
        return p.loop(x.shape[0], [y], lambda turn, state: p.Turn([state * x[turn]]))

    assert_text(
        printer.show(scheduled(function, (open_size("n", 5),))),
        """
        schedule(b0: float32[n]) -> b1: float32[d0]
          Each
            stores: b2[0] = less(b0[0], 0.0)
          if b2[0]:
            d0 = n
            Each
              axes: i0 < n
              stores: b3[i0] = b0[i0]
          else:
            d0 = n - 1
            Each
              axes: i0 < n - 1
              stores: b3[i0] = b0[i0 + 1]
          Each
            axes: i0 < d0
            stores: b4[i0] = b3[i0]
          for d1 < n:
            Each
              axes: i0 < d0
              stores: b5[i0] = multiply(b4[i0], b0[d1])
            Each
              axes: i0 < d0
              stores: b4[i0] = b5[i0]
          Each
            axes: i0 < d0
            stores: b1[i0] = b4[i0]
        b2: bool[1] in slot 0 at 0
        b3: float32[d0] in slot 1 at 0
        b4: float32[d0] in slot 2 at 0
        b5: float32[d0] in slot 1 at 0
        """,
    )


def test_a_loop_of_no_turns_reaches_nothing():
    schedule = scheduled(lambda x: p.loop(0, [x], lambda turn, state: p.Turn([state + x[turn]])), (12,))
    assert "for " not in printer.show(schedule) and not list(verifier.faults(schedule))


def first_store(change):
    def damage(schedule):
        launch = schedule.actions[0]
        (store,) = launch.kernel.stores
        launch.kernel = replace(launch.kernel, stores=(replace(store, **change(store, schedule)),))

    return damage


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda schedule: schedule.actions.reverse(), "reads a buffer that nothing has written"),
        (lambda schedule: schedule.homes.update(dict.fromkeys(schedule.homes, (0, 0))), "alive together"),
        (first_store(lambda store, _: {"offset": store.offset + 1}), "reaches element 16 of a buffer of 16"),
        (first_store(lambda store, _: {"offset": store.offset - 1}), "reaches element -1"),
        (first_store(lambda store, _: {"offset": open_size("m", 1)}), "uses [m], which nothing has set"),
        (first_store(lambda store, _: {"value": Number(1, INT32)}), "stores int32 in a buffer of float32"),
        (first_store(lambda _, schedule: {"buffer": schedule.inputs[0].buffer}), "writes to an input"),
    ],
)
def test_damage_is_noticed(damage, fault):
    damage(schedule := scheduled(chain, (16,)))
    assert fault in "\n".join(verifier.faults(schedule))
