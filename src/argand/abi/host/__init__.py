"""The host's side of ORT's C API, as machine code. Sessions load it, and `argand build` links it in."""

from argand.abi.host import entries, memory, nodes, registration, runs, shapes, strings, tensors
from argand.abi.host.table import host_text
