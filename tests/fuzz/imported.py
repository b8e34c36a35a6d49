"""What every capped child would otherwise import and compile for itself."""

import importlib

import numpy as np

import argand
from tests.support import one_node

for module in ("scipy.fft", "scipy.special", "pytest", "benchmarks.models", "tests.fuzz.damage"):
    importlib.import_module(module)

model, feeds = one_node("Neg", [np.ones(1, np.float32)])
argand.InferenceSession(model, argand.SessionOptions(intra_op_num_threads=1)).run(None, feeds)
