import pytest

from benchmarks.calibration import SCENARIOS, SMALL_P, TRUTHS, forecasts, rejections

CASES = [
    pytest.param(name, marks=[pytest.mark.slow] if scenario.items else [])
    for name, scenario in SCENARIOS.items()
    if name != "All four"
]


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("name", CASES)
def test_the_default_test_keeps_its_level(name, seeds):
    found = rejections(SCENARIOS[name], seeds, 20_000)
    assert found["default"].max() <= (0.075 if seeds == 3 else 0.06)
    assert 0.925 <= found["covered"].min() <= found["covered"].max() <= 0.98
    assert found["small"].max() <= 1.6 * SMALL_P


def test_item_noise_misleads_the_papers_test_and_not_the_default():
    found = rejections(SCENARIOS["All four"], 5, 1_500)
    assert found["default"].max() <= 0.06 < 0.15 < found["paper"].min()


@pytest.mark.parametrize("name", TRUTHS)
def test_the_forecast_beats_both_naive_ones_and_covers(name):
    found = forecasts(TRUTHS[name], 200)
    assert found["forecast"] < min(found["additive"], 1.05 * found["mean"])
    assert found["covered"] >= 0.925
