"""Between a PyTorch module's nested, complex values and the flat, real ones of its exported file."""

from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from argand.model import read_model
from argand.types.arrays import Array
from benchmarks.models import Feeds


def flat(values: Any) -> list[Array]:
    tensors = [leaf.detach().resolve_conj() for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
    return [
        (torch.view_as_real(each) if each.is_complex() else each).contiguous().numpy() for each in tensors
    ]


def feeds_of(path: Path, arguments: Any) -> Feeds:
    return dict(zip(read_model(path).graph.inputs, flat(arguments), strict=True))
