"""What export reads from a running frame. These need no PyTorch, and so run on any release of Python."""

import sys

import pytest

from argand.pytorch import bytecode


class Probe:
    """Its truth, and its one item, are whatever a function makes of the frame that asks."""

    def __init__(self, function):
        self.function, self.heard = function, []

    def __bool__(self):
        self.heard.append(self.function(sys._getframe(1)))
        return True

    def __gt__(self, other):
        return self

    def __iter__(self):
        return self.turns(bytecode.instruction(sys._getframe(1)))

    def turns(self, start):
        frame = sys._getframe(1)
        self.heard.append((start, bytecode.instruction(frame), self.function(frame)))
        yield 0


def run(source, function):
    scope = {}
    exec(f"def body(p):\n    {source}", scope)
    return scope["body"](probe := Probe(function)), probe.heard


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if p: return 1", True),
        ("if not p: return 1", True),
        ("if p > 3: return 1", True),
        ("if not p > 3: return 1", True),
        ("return 1 if p > 3 else 2", True),
        ("if p > 3: " + "abs(1); " * 200, True),
        ("if bool(p): return 1", False),
        ("if abs(not p): return 1", False),
        ("if abs(not p > 3): return 1", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_truth_that_decides_a_branch_is_known(source, expected):
    assert run(source, lambda frame: bytecode.is_jumping(frame) or bytecode.is_comparing(frame))[1] == [
        expected
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("for t in p: y = [*range(2), t]", None),
        ("for t in p: y = [k + j for k in range(2) for j in range(2)]", None),
        ("for t in p: " + "abs(1); " * 200, None),
        ("return [t for t in p if not t]", "LIST_APPEND"),
        ("return [t + k for t in p for k in range(2)]", "LIST_APPEND"),
        ("return [t + k for k in range(1) for t in p]", "LIST_APPEND"),
        ("return [{k for k in range(2)} for t in p]", "LIST_APPEND"),
        ("return {t: [k for k in range(2)] for t in p}", "MAP_ADD"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_comprehension_is_told_from_a_loop(source, expected):
    assert run(source, bytecode.comprehension_step)[1] == [("GET_ITER", "FOR_ITER", expected)]


def test_a_call_knows_that_its_result_is_looped_over():
    def lookahead():
        return [bytecode.instruction(sys._getframe(1), 1)]

    for _ in range(20):  # Python specialises a call that is often made.
        assert [name for name in lookahead()] == ["GET_ITER"]  # noqa: C416
        assert lookahead() != ["GET_ITER"]


def test_loop_variables_are_found():
    def loops(rows):
        for first, second in rows:
            yield first + second
        for third in rows:
            yield -third

    assert bytecode.loop_variables(loops.__code__) == ["first", "third"]


@pytest.mark.parametrize(
    "source",
    [
        "x = 1\n    for t in p: pass\n    return x",
        "for t in p: pass\n    return x\n    x = 1",
        "x = 1\n    for t in p: pass\n    return (lambda: x)()",
        "x = 1\n    return [x for t in p][0]",
    ],
)
def test_a_variable_is_assigned(source):
    assert run(source, lambda frame: bytecode.assign(frame, {"x": 7}))[0] == 7


def test_a_variable_is_assigned_once_its_lines_are_left():
    tracer, source = sys.gettrace(), "if p:\n        x = 1\n        y = x\n    return x, y"
    assert run(source, lambda frame: bytecode.assign_after(frame, range(2, 5), lambda: {"x": 7}))[0] == (7, 1)
    assert sys.gettrace() is tracer
