"""Compiling a model into a C library that needs no Python."""

from argand.deploy.build.library import Report, build
