"""Loops, branches, and variables that change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from argand.llvm.language.memory import Pointer
from argand.llvm.language.values import Number, Var, literal
from argand.llvm.language.writer import writer


class Variable:
    """The way for a value to leave a loop or a branch. LLVM keeps it in a register."""

    def __init__(self, initial: Number) -> None:
        self._like = literal(initial)
        self._slot = writer().allocate(self._like.type, 8)
        self.value = self._like

    @property
    def value(self) -> Var:
        like = self._like
        return Var(writer().get(f"load {like.type}, ptr {self._slot}, align 1"), like.dtype, like.lanes)

    @value.setter
    def value(self, new: Number) -> None:
        writer().do(f"store {literal(new, self._like.dtype, self._like.lanes)}, ptr {self._slot}, align 1")


@contextmanager
def loop(start: Var | int, stop: Var | int | None = None, step: Var | int = 1) -> Iterator[Var]:
    """Like `for i in range(...)`, with a positive step."""
    if stop is None:
        start, stop = 0, start
    if (
        isinstance(start, int)
        and isinstance(stop, int)
        and isinstance(step, int)
        and 0 < stop - start <= step
    ):
        yield literal(start)
        return
    out, counter = writer(), Variable(start)
    body, end = out.name(), out.name()
    out.do(f"br {literal(start) < stop}, label %{body}, label %{end}")
    out.label(body)
    with out.scope():
        index = counter.value
        yield index
        following = Var(out.get(f"add nsw {index}, {literal(step).text}"), index.dtype)
        counter.value = following
        out.do(f"br {following < stop}, label %{body}, label %{end}")
    out.label(end)


@contextmanager
def repeat() -> Iterator[Callable[[Var], None]]:
    """Like `while True`. It gives a function that ends the loop if its argument is true."""
    out = writer()
    body, end = out.name(), out.name()

    def stop_if(condition: Var) -> None:
        rest = out.name()
        out.do(f"br {condition}, label %{end}, label %{rest}")
        out.label(rest)

    out.do(f"br label %{body}")
    out.label(body)
    with out.scope():
        yield stop_if
    out.do(f"br label %{body}")
    out.label(end)


@contextmanager
def when(condition: Var) -> Iterator[None]:
    out = writer()
    body, other, end = out.name(), out.name(), out.name()
    out.do(f"br {condition}, label %{body}, label %{other}")
    out.label(body)
    with out.scope():
        yield
    out.do(f"br label %{end}")
    out.label(other)
    out.do(f"br label %{end}")
    out.label(end)


@contextmanager
def otherwise() -> Iterator[None]:
    """The `else` of the `when` that has just ended."""
    out = writer()
    jump, end = out.lines[-2:]
    assert jump == f"br label %{end[:-1]}", "otherwise() must follow when()"
    del out.lines[-2:]
    with out.scope():
        yield
    out.lines += [jump, end]


def leave(result: Var | Pointer | None = None) -> None:
    """Return from the function."""
    out = writer()
    out.do("ret void" if result is None else f"ret {result}")
    out.label(out.name())
