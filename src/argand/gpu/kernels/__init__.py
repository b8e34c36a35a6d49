"""The code of a GPU's kernels, in LLVM's text. It is the same for a card and for the emulator."""

from argand.gpu.kernels.source import Entry, Source
