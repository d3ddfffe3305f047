import json

import numpy as np
import pytest

from tests import calibration
from tests.conftest import exhaustive
from twin.channel import Site
from twin.channel.environments import ENVIRONMENTS

CASES = [
    f"{m}-{los}-r{r}" for m in ("uma", "umi", "rma") for los in ("los", "nlos") for r in (16, 19)
]
CASES += [f"cdl-{letter}" for letter in "abcde"]
SOME = "uma-nlos-r16", "uma-los-r19", "umi-los-r16", "rma-nlos-r19", "cdl-c", "cdl-d"


@pytest.fixture(scope="module")
def sionna(reference):
    return json.loads((reference / "sionna_tr38901.json").read_text())


@pytest.mark.parametrize("model", ["UMa", "UMi", "RMa"])
def test_path_loss_and_los_probability_match_sionna(sionna, model):
    expected = sionna["pathloss_and_los_probability"][model]
    xy = np.outer(expected["distance_2d_m"], [0.6, 0.8])
    for carrier in 2.1, 3.5:
        for state in "LOS", "NLOS":
            ours = Site(model.lower(), carrier).path_loss_db(xy, state == "LOS")
            np.testing.assert_allclose(
                ours, expected[f"pathloss_db_{state}_{carrier}GHz"], atol=0.1
            )
    probability = ENVIRONMENTS[model.lower()].los_probability(np.hypot(*xy.T), 1.5)
    np.testing.assert_allclose(probability, expected["los_probability"], atol=1e-5)


@pytest.mark.parametrize("model", ["uma", "umi"])
def test_indoor_ues_have_sionnas_gains_below_6_ghz(model):
    ours, theirs = calibration.indoor_gains_db(model)
    assert (ours.mean(), ours.std()) == pytest.approx((theirs.mean(), theirs.std()), abs=0.7)


@pytest.mark.slow
@pytest.mark.parametrize(
    "first_slot", [exhaustive(0), calibration.LATE_SLOT], ids=["early", "late"]
)
@pytest.mark.parametrize("name", [name if name in SOME else exhaustive(name) for name in CASES])
def test_moving_ues_have_sionnas_medians(sionna, name, first_slot):
    channel, case = next(
        (channel, case)
        for known, channel, case in calibration.sionna_cases(sionna)
        if known == name
    )
    errors = calibration.errors_from_sionna(channel, case, first_slot)
    assert len(errors) == (13 if "los" in channel else 8)
    for key, error in errors.items():
        assert abs(error) <= (0.15 if key in calibration.SPREADS else 0.04), key


@pytest.mark.slow
@pytest.mark.parametrize("model", ["uma", exhaustive("umi")])
def test_static_drops_lie_among_the_companies_curves(reference, model):
    """docs/validation.md explains the 2016 values, and the allowance for this small sample."""
    samples = calibration.calibration_samples(model, 4, 1000, calibration.Site2016)
    bands = calibration.calibration_bands(reference / "calibration")
    assert len(samples) == 7
    for metric, values in samples.items():
        band = bands[model, metric].query("10 <= percentile <= 90")
        assert (np.percentile(values, band["percentile"] + 2) >= band["min"]).all(), metric
        assert (np.percentile(values, band["percentile"] - 2) <= band["max"]).all(), metric
