"""The signature that a file keeps in its metadata."""

import json
from pathlib import Path

import numpy as np
import pytest

import argand
from argand.model.signature import (
    FORMAT,
    Constant,
    Group,
    Ignored,
    Leaf,
    Signature,
    StatePair,
    dump_signature,
    load_signature,
)

FIXTURES = Path(__file__).parent / "fixtures"

EVERY_KIND = Signature(
    {
        "z": Leaf("z", complex=True),
        "state": Group("dict", {"h": Leaf("state.h"), 3: Group("list", {0: Ignored()})}),
    },
    {"limit": Constant(float("inf")), "mode": Constant("fast"), "mask": Constant(None)},
    Group(
        "tuple",
        {0: Group("namedtuple", {"y": Leaf("y")}, "Out"), 1: Group("dataclass", {"n": Constant(2)}, "Box")},
    ),
    (StatePair("state.h", "next_state.h"), StatePair("count", "next_count", np.int64([1, 2]))),
)


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_version_is_read(version):
    assert repr(load_signature((FIXTURES / f"signature_{version}.json").read_text())) == repr(EVERY_KIND)


def test_the_format_changes_only_with_its_version():
    assert json.loads(dump_signature(EVERY_KIND)) == json.loads(
        (FIXTURES / f"signature_{FORMAT}.json").read_text()
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":2', "format 2.*Upgrade"),
        ('"format":1', '"format":', "damaged"),
        ('"result"', '"outcome"', "'result' is missing"),
        ('"limit"', '"z"', "a parameter twice"),
        ('"ignored"', '"pickle"', "not a kind of entry"),
        ('"Box"', '"Box()"', "cannot name a dataclass"),
        ('[[0,{"kind":"ignored"', '[[1,{"kind":"ignored"', "the keys of a list"),
        ('"shape":[2]', '"shape":[3]', "damaged"),
    ],
)
def test_damage_is_reported(old, new, message):
    with pytest.raises(argand.ArgandError, match=message):
        load_signature(dump_signature(EVERY_KIND).replace(old, new))
