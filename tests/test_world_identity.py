"""Which worlds pair with those of format 1 folders. The hashes are those that such folders hold."""

import pytest

import twin

INDOORS = {"indoor_fraction": 0.8}


def world_hash(world):
    return twin.check(world | {"slots": 5, "policies": {"oracle": {}}}).points[0].world_hash


@pytest.mark.parametrize(
    ("world", "released"),
    [
        ({}, "40f4273f853e208e"),
        ({"ues": {"groups": [{"count": 1}, {"count": 2, "speed_kmh": 3}]}}, "3afe433d6d562f36"),
        ({"cell": {"carrier_ghz": 28, "bandwidth_mhz": 100}}, "01f20700be9f0f5c"),
        ({"slot_ms": 0.25}, "617fade6092ffbf3"),
        ({"ues": INDOORS | {"high_loss_fraction": 0.5}}, "55e10ecec9f0428d"),
        ({"ues": INDOORS, "cell": {"carrier_ghz": 6}}, "c946589e211b8f74"),
        ({"ues": INDOORS, "channel": "rma"}, "a38de766c44d67fd"),
    ],
)
def test_a_world_with_the_same_channel_keeps_its_hash(world, released):
    assert world_hash(world).startswith(released)


@pytest.mark.parametrize(
    ("world", "released"),
    [
        ({"ues": INDOORS}, "55e10ecec9f0428d"),
        ({"ues": {"groups": [INDOORS]}}, "8702e1294c03898f"),
        (
            {
                "ues": INDOORS,
                "channel": "rma",
                "events": [{"kind": "environment", "slot": 2, "model": "umi"}],
            },
            "a4fbaa9caa0e7497",
        ),
    ],
)
def test_a_world_whose_walls_changed_gets_another_hash(world, released):
    assert not world_hash(world).startswith(released)
