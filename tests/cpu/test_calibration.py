import pytest

from argand.cpu import calibration
from argand.cpu.machine import machine_of
from argand.llvm.targets import host_target, named_target

MACHINE = machine_of(named_target("avx512"))
CYCLE = 1e-9
WHOLE = 12 * 2048 / 2 * CYCLE


def reading(bytes_in_a_cycle):
    return 3 * MACHINE.cache_bytes / bytes_in_a_cycle * CYCLE


@pytest.mark.parametrize(
    ("half", "gather", "rate", "expected"),
    [(0.52, 2.0, 30, (0.5, False, 16, 8)), (0.97, 0.6, 7, (1, True, 8, 4))],
    ids=["wide vectors in two turns", "a slow shared cache"],
)
def test_timings_become_costs(half, gather, rate, expected):
    seconds = {"whole": WHOLE, "half": half * WHOLE, "gather": gather, "by_lane": 1, "read": reading(rate)}
    assert tuple(calibration.costs_from(seconds, MACHINE).values()) == expected


def test_it_is_measured_once_and_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("ARGAND_CACHE_DIR", str(tmp_path))
    measured = calibration.calibrated.__wrapped__(host_target())
    monkeypatch.setattr(calibration, "timings", None)
    assert calibration.calibrated.__wrapped__(host_target()) == measured
    assert machine_of(measured) == measured
