"""What every capped child would otherwise import and compile for itself."""

import importlib

import numpy as np

import argand
from argand.ops.catalogue import built_in_domains
from tests.support import one_node

for name in argand.__all__:
    getattr(argand, name)
for module in ("argand.cpu.compiler", "argand.cpu.tactics", "argand.engine.device", "argand.lower.graph"):
    importlib.import_module(module)  # The run below may find its code in the cache.
for module in ("scipy.fft", "scipy.special", "pytest", "benchmarks.models", "tests.fuzz.damage"):
    importlib.import_module(module)

built_in_domains()
model, feeds = one_node("Neg", [np.ones(1, np.float32)])
argand.InferenceSession(model, argand.SessionOptions(intra_op_num_threads=1)).run(None, feeds)
