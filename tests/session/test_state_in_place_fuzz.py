"""Random steps that read and write two large states in any order, against ONNX Runtime."""

import random

import numpy as np
import pytest

import argand
from argand.program.steering import Steering
from tests.carried import model, normal
from tests.support import assert_close, ort_session

SIDE = 64


class Step:
    """Each state is a square. A row is `[1, SIDE]`, and any version of either state may be read for one."""

    def __init__(self, seed):
        self.random, self.lines, self.constants = random.Random(seed), [], {}
        self.versions, self.rows = {"a": ["a"], "b": ["b"]}, ["x"]
        self.ways = {
            name: self.random.choice([[self.written], [self.slid], [self.written, self.slid]])
            for name in "ab"
        }
        self.axes = {name: self.random.randrange(2) for name in "ab"}

    def node(self, op, *inputs):
        names = [x if isinstance(x, str) else f"c{len(self.constants)}_{at}" for at, x in enumerate(inputs)]
        self.constants |= {name: x for name, x in zip(names, inputs) if not isinstance(x, str)}
        self.lines.append(f"v{len(self.lines)} = {op}({', '.join(names)})")
        return f"v{len(self.lines) - 1}"

    def place(self):
        return self.random.choice(["at", [[self.random.randrange(3)]]])

    def read(self):
        state, way = self.random.choice(self.versions[self.random.choice("ab")]), self.random.randrange(8)
        if way == 0:
            return self.node("ReduceMax", state, [0])
        state = self.node("Transpose", state) if way < 3 else state
        return self.node("Tanh", self.node("GatherND", state, self.place() if way % 2 else "last"))

    def written(self, state, axis):
        state = self.node("Transpose", state) if axis else state
        reduction = self.random.choice(["none", "add"])
        state = self.node(
            f'ScatterND<reduction = "{reduction}">', state, self.place(), self.random.choice(self.rows)
        )
        return self.node("Transpose", state) if axis else state

    def slid(self, state, axis):
        row = self.random.choice(self.rows)
        row, join = self.node("Transpose", row) if axis else row, f"Concat<axis = {axis}>"
        if self.random.randrange(2):
            return self.node(join, self.node("Slice", state, [1], [SIDE], [axis]), row)
        return self.node("Slice", self.node(join, state, row), [1], [SIDE + 1], [axis])

    def model(self):
        for name in self.random.choices("ab", k=self.random.randint(2, 5)):
            self.rows += [self.read() for _ in range(self.random.randrange(2))]
            versions = self.versions[name]
            versions.append(self.random.choice(self.ways[name])(versions[-1], self.axes[name]))
        self.rows.append(self.node("GatherND", self.versions["a"][-1], "last"))
        rows, square = ", ".join([*self.rows, self.read()]), f"float[{SIDE}, {SIDE}]"
        ends = [f"{name}_next = Identity({versions[-1]})" for name, versions in self.versions.items()]
        text = f"""g (float[1, {SIDE}] x, int64[1, 1] at, int64[1, 1] last, {square} a, {square} b)
            => (y, {square} a_next, {square} b_next)
            {{ {" ".join([*self.lines, *ends])}  y = Concat<axis = 0>({rows}) }}"""
        return model(text, **self.constants)


@pytest.mark.parametrize("seed", range(10))
def test_any_order_of_reads_and_writes_agrees_with_ort(seed):
    made, choices = Step(seed).model(), random.Random(seed)
    stream, theirs = argand.InferenceSession(made).stream(), ort_session(made)
    stream.state = state = {"a": normal(SIDE, SIDE), "b": normal(SIDE, SIDE)}
    with Steering(
        lambda decision: choices.choice(decision.options) if seed % 2 else decision.taken, verify=True
    ):
        for step in range(200):
            feeds = {"x": normal(1, SIDE), "at": np.array([[step % 3]]), "last": np.array([[step % 5 - 2]])}
            if step % 50 == 3:
                with pytest.raises(argand.InvalidArgument):
                    stream.run(None, feeds | {"x": normal(1, SIDE), "last": np.array([[SIDE]])})
            y, state["a"], state["b"] = theirs.run(None, feeds | state)
            assert_close(stream.run(None, feeds)[0], y, 1e-4)
    assert_close([stream.state["a"], stream.state["b"]], [state["a"], state["b"]], 1e-4)
