"""Unedited PyTorch classes from PyPI, in small configurations with seeded weights. Nothing is downloaded
but the pinned packages, and each is imported only when its module is built.
"""

from benchmarks.published import codecs, imaging, music, physics, radio, speech  # noqa: F401
from benchmarks.published.catalogue import PUBLISHED

__all__ = ["PUBLISHED"]
