"""Splitting every complex value into a real and an imaginary tensor."""

from argand.rewrite.complex.split import split_complex
