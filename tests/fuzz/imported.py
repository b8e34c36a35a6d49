"""What every capped child would otherwise import for itself."""

import importlib

from argand.ops.catalogue import built_in_domains

for module in (
    "argand.session.session",
    "argand.engine.cpu",
    "llvmlite.binding",
    "scipy.fft",
    "scipy.special",
    "pytest",
):
    importlib.import_module(module)
built_in_domains()
