"""An exported channel reads back as the world that it came from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import twin
from tests.conftest import SMALL, TINY_OFFLINE, trace
from twin import InputError
from twin.channel import generate

BLOCK = {"kind": "block", "slot": 10, "ue": 0, "loss_db": 20}
ABSENCES = [{"kind": "join", "slot": 20, "ue": 1}, {"kind": "leave", "slot": 0, "ue": 2}]
WORLDS = {
    "panel": {"cell": {"snr_db": 10, "columns": 2, "rows": 8, "ports": 4}, "seed": 3},
    "script": {"events": [BLOCK, *ABSENCES], "slot_ms": 1, "channel": "umi"},
    "budget": {"cell": {"tx_power_dbm": 20, "carrier_ghz": 3.5, "subband_prbs": 8}},
    "few slots": {"slots": 3, "ues": {"groups": [{"count": 4, "speed_kmh": 3}]}},
}


def as_released(path):
    facts = json.loads(path.read_text())
    del facts["power"]
    path.write_text(json.dumps(facts))


@pytest.mark.parametrize("name", WORLDS)
def test_a_round_trip_needs_no_keys_and_gives_the_same_rates(name, simulate):
    own = {"feedback": {"delay_ms": 5}, "policies": {"type1-wmmse": {}, "p": TINY_OFFLINE}}
    world = SMALL | WORLDS[name] | own
    twin.export_channel(world, "h.npy")
    if name == "script":
        as_released(Path("h.json"))
    first, again = (simulate(scenario=each).slots for each in (world, own | trace("h.npy")))
    assert len(first) == len(again)
    for column in "rate", "scheduled", "feedback_bits":
        np.testing.assert_array_equal(first[column], again[column])


def test_the_scenario_of_an_export_does_not_apply_its_events_twice():
    world = {"slots": 30, "events": [BLOCK, {"kind": "speed", "slot": 5, "speed_kmh": 3}]}
    twin.export_channel(world, "h.npy")
    np.testing.assert_array_equal(generate(**world, **trace("h.npy")), generate(**world))


def test_a_scripted_loss_survives_a_change_from_link_budget_to_snr():
    twin.export_channel({"slots": 200, "events": [BLOCK | {"slot": 0}]}, "h.npy")
    powers = np.mean(abs(generate(cell={"snr_db": 0}, **trace("h.npy"))) ** 2, axis=(0, 2, 3))
    np.testing.assert_allclose(powers[:2], [0.01, 1], rtol=1e-4)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cell.row_spacing", 0.8),
        ("cell.carrier_ghz", 3.5),
        ("slot_ms", 1),
        ("channel.convention", "hHx"),
        ("channel.axes", ["ue", "slot", "antenna"]),
    ],
)
def test_a_key_that_contradicts_the_sidecar_is_refused(key, value):
    twin.export_channel(SMALL, "h.npy")
    with pytest.raises(InputError, match=rf"{key}: is .*h\.json says"):
        twin.check(trace("h.npy"), {key: value})


def test_the_pilots_the_snr_and_the_part_that_is_read_remain_the_readers_choice():
    twin.export_channel(SMALL, "h.npy", {"cell.subband_prbs": 8})
    choices = {"cell.snr_db": 0, "cell.tilt_deg": 2, "cell.ports": 4, "ues.count": 2}
    part = trace("h.npy", first_slot=50, select={"subband": 3})
    world = twin.check(part, choices).points[0].scenario
    assert (world.cell.snr_db, world.cell.tilt_deg, world.slots) == (0, 2, 10)
    assert world.shape == (2, 1, 32)


def test_the_sidecar_is_behind_the_hash_and_must_belong_to_the_array():
    twin.export_channel(SMALL, "h.npy")
    before = twin.check(trace("h.npy")).units()[0].key
    as_released(Path("h.json"))
    assert twin.check(trace("h.npy")).units()[0].key != before
    twin.export_channel(SMALL, "h.npy", overwrite=True)
    np.save("h.npy", 1e-3 * np.load("h.npy"))
    with pytest.raises(InputError, match=r"h\.npy has changed since it was exported"):
        twin.check(trace("h.npy"))


def test_another_tools_notes_are_neither_read_nor_replaced(reference):
    twin.export_channel(SMALL, "h.npy")
    shutil.copy(reference / "traces/sionna_uma.json", "h.json")
    assert twin.check(SMALL, trace("h.npy")).points[0].scenario.cell.tilt_deg == 0
    with pytest.raises(InputError, match="twin did not write it"):
        twin.export_channel(SMALL, "h.npy", overwrite=True)
