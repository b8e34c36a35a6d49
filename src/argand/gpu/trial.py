"""Holding generated kernels to PyTorch's, the first time that they run on a card."""

from __future__ import annotations

import math
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from argand.program.backend import Executable, GuardFailed, Work
from argand.program.graph import Program
from argand.program.random import Random
from argand.types import dtypes, interrupt
from argand.types.compare import disagreement

_TOLERANCE = 1e-3
_COARSE_TOLERANCE = 5e-2
"""As shares of an output's largest value. The second is for programs that round to 16 bits, or to TF32."""


class OnTrial:
    """The first run is made both ways. If the generated kernels fail or differ, PyTorch's take over."""

    def __init__(
        self, program: Program, generate: Callable[[], Executable], reference: Executable, tf32: bool
    ) -> None:
        is_coarse = tf32 or any(x.dtype in dtypes.HALVES for step in program.walk() for x in step.outputs)
        self._tolerance = (
            math.inf if program.holds(Random) else _COARSE_TOLERANCE if is_coarse else _TOLERANCE
        )
        self._lock = threading.Lock()
        self._reference: Executable | None = reference
        """Until the trial is over."""
        try:
            self._chosen = generate()
        except Exception as error:
            interrupt.pass_on(error)
            self._fall_back(reference, f"could not be loaded ({error})")

    def work(self) -> list[Work]:
        return self._chosen.work()

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        if self._reference:
            with self._lock:
                if self._reference:
                    return self._both_ways(self._reference, inputs)
        return self._chosen.run(inputs)

    def _both_ways(self, reference: Executable, inputs: Sequence[Any]) -> list[Any]:
        """Inputs that the reference refuses are at fault themselves, and settle nothing."""
        expected = reference.run(inputs)
        wanted = [y.to_host() for y in expected]
        try:
            actual = self._chosen.run(inputs)
            differences = [
                disagreement(y.to_host(), x, self._tolerance, self._tolerance) for y, x in zip(actual, wanted)
            ]
        except GuardFailed:
            raise
        except Exception as error:
            interrupt.pass_on(error)
            self._fall_back(reference, f"failed ({error})")
            return expected
        if difference := next(filter(None, differences), None):
            self._fall_back(reference, f"differ from PyTorch's {difference}")
            return expected
        self._reference = None
        return actual

    def _fall_back(self, reference: Executable, what: str) -> None:
        self._chosen, self._reference = reference, None
        advice = 'Please report this. The provider option kernels="torch" does without them'
        warnings.warn(
            f"the generated kernels {what}, so this plan runs on PyTorch's. {advice}", RuntimeWarning, 2
        )
