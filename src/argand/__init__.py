"""Argand: an ONNX inference runtime in pure Python that compiles models to native code."""

from argand.ops import Domain, Tensor
from argand.session.session import GraphOptimizationLevel, InferenceSession, SessionOptions

__all__ = ["Domain", "GraphOptimizationLevel", "InferenceSession", "SessionOptions", "Tensor"]
