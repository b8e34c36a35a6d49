"""What the source says of the statement that a frame is running."""

from __future__ import annotations

import ast
import linecache
from functools import lru_cache, reduce
from types import FrameType
from typing import Any

from argand.pytorch import places

_REPORTS = {"print", "warn", "warning", "warning_once", "info", "debug", "error"}


def running(frame: FrameType) -> ast.stmt | None:
    """The statement. Of an `if` or a loop, only the header counts."""
    return _statements(frame).get(frame.f_lineno)


def following(frame: FrameType, statement: ast.stmt) -> ast.stmt | None:
    """The next statement of the same block."""
    later = (x for line, x in sorted(_statements(frame).items()) if line > (statement.end_lineno or 0))
    return found if (found := next(later, None)) and found.col_offset == statement.col_offset else None


def _statements(frame: FrameType) -> dict[int, ast.stmt]:
    return _by_line("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals)))


def _parts(frame: FrameType) -> list[ast.AST]:
    statement = running(frame)
    return list(ast.walk(getattr(statement, "test", statement))) if statement else []


def cached_functions(frame: FrameType) -> list[Any]:
    """Those with `functools.lru_cache` that the statement calls."""
    found = []
    for node in _parts(frame):
        if isinstance(node, ast.Call):
            first, *rest = ast.unparse(node.func).split(".")
            owner = frame.f_locals.get(first, frame.f_globals.get(first))
            found.append(reduce(lambda owner, name: getattr(owner, name, None), rest, owner))
    return [function for function in found if hasattr(function, "cache_clear")]


def looks_up_a_memo(frame: FrameType) -> bool:
    """Whether the statement names a table that its function also fills."""
    lines = {line for _, _, line in frame.f_code.co_lines() if line}
    nodes = [node for line, step in _statements(frame).items() if line in lines for node in ast.walk(step)]
    stores = (x for x in nodes if isinstance(x, ast.Subscript) and isinstance(x.ctx, ast.Store))
    filled = {ast.unparse(store.value) for store in stores}
    return any(callee(node) == "setdefault" or ast.unparse(node) in filled for node in _parts(frame))


def is_asserting() -> bool:
    """Whether the module is working out the condition of an `assert`, or of an `if` that only complains."""
    return any(map(_is_assertion, map(running, places.frames())))


def passing_truth() -> bool:
    """A guess at the truth with which such a condition passes, for when the example's is not known."""
    statement = next(filter(_is_assertion, map(running, places.frames())))
    assert isinstance(statement, ast.Assert | ast.If)
    must_hold = isinstance(statement, ast.Assert) or (
        bool(statement.orelse) and isinstance(statement.orelse[-1], ast.Raise)
    )
    return must_hold != any(isinstance(node, ast.Not) for node in ast.walk(statement.test))


def _is_assertion(statement: ast.stmt | None) -> bool:
    if isinstance(statement, ast.If):
        arms = [arm for arm in (statement.body, statement.orelse) if arm]
        return any(isinstance(arm[-1], ast.Raise) for arm in arms) or all(
            _only_reports(step) for arm in arms for step in arm
        )
    return isinstance(statement, ast.Assert)


def _only_reports(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and callee(statement.value) in _REPORTS


def callee(node: ast.AST) -> str | None:
    """The last name of the function, if the node is a call."""
    function = node.func if isinstance(node, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", None)


@lru_cache(64)
def _by_line(text: str) -> dict[int, ast.stmt]:
    try:
        tree = ast.parse(text)
    except SyntaxError:  # The file has changed since it was imported, or is not Python.
        return {}
    found: dict[int, ast.stmt] = {}
    for node in ast.walk(tree):  # Inner statements come later, and take their lines over.
        if isinstance(node, ast.stmt):
            header = node.test if isinstance(node, ast.If | ast.While) else node
            for line in range(node.lineno, (header.end_lineno or 0) + 1):
                is_one_liner = isinstance(outer := found.get(line), ast.If) and outer.lineno == line
                found[line] = found[line] if is_one_liner else node
    return found
