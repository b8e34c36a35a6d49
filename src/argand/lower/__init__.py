"""From ONNX to a program."""

from argand.lower.graph import Cut, lower
