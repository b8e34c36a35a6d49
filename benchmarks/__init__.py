"""Argand beside its peers. Run `python -m benchmarks --help`."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Before anything imports it, here or in a child process.
