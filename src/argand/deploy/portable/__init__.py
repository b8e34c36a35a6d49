"""Rewriting a model for a release of ONNX Runtime."""

from argand.deploy.portable.rewrite import Report, portable
