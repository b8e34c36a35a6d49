"""The least of back ends: it has loops and sums, and no processor. Its schedules are only printed."""

from dataclasses import dataclass

from argand.program.reductions import Reduce, reduce
from argand.program.steering import Steering
from argand.schedule import printer, verifier
from argand.schedule.ir import Axes, Expr, Kernel, Store
from argand.schedule.layout import dense
from argand.schedule.memory import assign_homes
from argand.schedule.nests import axes_in, new_index
from argand.schedule.scheduler import Scheduler
from argand.schedule.tactics import Tactics
from tests.program.support import built


@dataclass(frozen=True, eq=False)
class Each(Kernel):
    axes: Axes
    stores: tuple[Store, ...]


@dataclass(frozen=True, eq=False)
class Sum(Kernel):
    axes: Axes
    source: Expr
    store: Store


def plan_sum(site):
    (x,), (result,) = site.step.inputs, site.step.outputs
    index = new_index(x.shape)
    kept = tuple(0 if axis in site.step.primitive.axes else at for axis, at in enumerate(index))
    site.launch(Sum(axes_in(index), site.at(x, index), site.finish(kept, dense(result.shape))))


TACTICS = Tactics(Each, {Reduce: plan_sum}, with_epilogue=(Reduce,))


def total(x, axis=1):
    return reduce("add", x, axis, keepdims=True)


def scheduled(function, *shapes, **force):
    with Steering(force):
        schedule = assign_homes(Scheduler(TACTICS).program(built(function, *shapes)))
    assert not list(verifier.faults(schedule))
    return schedule


def work(schedule):
    """The lines of its kernels that say what they compute."""
    lines = [line.strip() for line in printer.show(schedule).splitlines() if line.startswith("    ")]
    return "\n".join(line.partition(": ")[2] or line for line in lines if not line.startswith("axes"))
