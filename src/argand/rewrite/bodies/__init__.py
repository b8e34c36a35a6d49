"""Standard bodies for the operators of `ai.argand`, by which other runtimes run them."""

from argand.rewrite.bodies.attach import function_for, standard_form

__all__ = ["function_for", "standard_form"]
