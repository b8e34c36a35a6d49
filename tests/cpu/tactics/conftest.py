import pytest

from tests.fuzz.draft import Draft


@pytest.fixture
def d(monkeypatch):
    """A draft with open sizes, whose tensors may be larger than a random graph's."""
    monkeypatch.setattr(Draft, "most_elements", 1 << 21)
    return Draft(0, dynamic=True, special=False)
