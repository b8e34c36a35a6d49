"""Argand's own domain, `ai.argand`: what complex, Fourier and filtering work needs and ONNX lacks.

These operators are stored in exported files, so the meaning of a version never changes.
"""
