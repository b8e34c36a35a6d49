"""What is known of a value, and what follows from it."""

import pytest

from argand.types.dtypes import FLOAT32, FLOAT64, INT64
from argand.types.specs import MapSpec, OptionalSpec, SequenceSpec, TensorSpec, contradicts, is_typed


def test_an_unknown_dtype_is_not_float64():
    assert TensorSpec(None, (2,)) != TensorSpec(FLOAT64, (2,))
    assert len({TensorSpec(FLOAT64, (2,)), TensorSpec(FLOAT64, (2,)), TensorSpec(), TensorSpec()}) == 2


@pytest.mark.parametrize(
    ("spec", "typed"),
    [
        (None, False),
        (TensorSpec(None, (2,)), False),
        (TensorSpec(FLOAT32, ("any",)), True),
        (OptionalSpec(SequenceSpec(TensorSpec(FLOAT32))), True),
        (SequenceSpec(), False),
        (MapSpec(INT64, TensorSpec(FLOAT32)), True),
        (MapSpec(None, TensorSpec(FLOAT32)), False),
    ],
)
def test_a_type_is_known_if_all_its_dtypes_are(spec, typed):
    assert is_typed(spec) == typed


@pytest.mark.parametrize(
    ("other", "clashes"),
    [
        (TensorSpec(), False),
        (TensorSpec(FLOAT32, (5, None)), False),
        (TensorSpec(FLOAT64), True),
        (TensorSpec(None, ("n", 4)), True),
        (TensorSpec(None, ("n",)), True),
        (SequenceSpec(), True),
    ],
)
def test_only_what_both_specs_state_can_clash(other, clashes):
    assert contradicts(TensorSpec(FLOAT32, ("n", 3)), other) == clashes
