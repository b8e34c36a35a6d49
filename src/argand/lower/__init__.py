"""From ONNX to a program."""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.lower.cut import Cut
    from argand.lower.graph import lower
else:
    __getattr__ = on_demand(__name__)
