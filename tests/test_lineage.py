"""A model is never scored on a channel that it learned from, in whatever form that comes."""

import numpy as np
import pytest
from scipy.io import savemat

import twin
from tests.conftest import ROOT, SMALL, TINY_OFFLINE, TINY_ONLINE, trace
from twin import InputError
from twin.belief.codebook import Codeword
from twin.channel.world import World
from twin.learning.lineage import Stretch

ONLINE = {"policies": {"p": TINY_ONLINE}}
LEAK = r"policies\.p\.belief\.model_path: this model learned from"


def saved(run, kind="online"):
    (path,) = run.path.glob(f"models/*{kind}-*.safetensors")
    return {"policies.p.belief.model_path": path}


def exported(name, **overrides):
    return np.load(twin.export_channel(SMALL, name, overrides))


def test_an_offline_model_is_refused_on_its_training_trace(simulate):
    exported("h.npy", slots=160)
    offline = {"policies": {"p": TINY_OFFLINE}}
    simulator = {"policies.p.belief.simulator": trace("h.npy") | {"slots": 100}}
    loading = offline | saved(simulate(offline | simulator | {"seed": 2}), "offline")
    for leak in trace("h.npy", first_slot=99), {"seed": 1}:
        with pytest.raises(InputError, match=LEAK):
            twin.check(SMALL, loading | leak)
    assert twin.check(SMALL, loading | trace("h.npy", first_slot=100))


def test_an_online_model_is_refused_on_any_copy_of_its_slots(simulate):
    loading = ONLINE | saved(simulate(ONLINE)) | {"cell.tilt_deg": 7.5}
    H = exported("h.npy", slots=200)
    savemat("cut.mat", {"H": 1e-7j * H[33:, [3, 1]].astype(complex)})
    np.savez("half.npz", re=H.real.astype(np.float16), im=H.imag.astype(np.float16))
    np.save("thin.npy", H[1::3])
    copies = trace("h.npy"), trace("cut.mat") | {"ues.count": 1}, trace("half.npz")
    for leak in *copies, trace("thin.npy"):
        with pytest.raises(InputError, match=LEAK):
            twin.check(SMALL, loading | leak)
    assert twin.check(SMALL, loading | trace("half.npz", first_slot=60))


def test_a_continued_model_keeps_its_whole_lineage(simulate):
    loading = {}
    for seed in 1, 2, 3:
        loading = saved(simulate(ONLINE | loading | {"seed": seed}))
    for seed in 1, 2, 3:
        exported(f"{seed}.npy", seed=seed)
        for leak in {"seed": seed}, trace(f"{seed}.npy"):
            with pytest.raises(InputError, match=LEAK):
                twin.check(SMALL, ONLINE | loading | leak)
    assert twin.check(SMALL, ONLINE | loading | {"seed": 4, "seeds": 3})


def test_a_released_model_keeps_its_protection_when_it_is_continued(simulate):
    (path,) = (ROOT / "tests/data/format1/models").glob("*-online-*")
    released = {"policies.p.belief.model_path": path}
    for loading in released, saved(simulate(ONLINE | released | {"seed": 2})):
        with pytest.raises(InputError, match=LEAK):
            twin.check(SMALL, ONLINE | loading)


@pytest.mark.parametrize(
    "world",
    [
        {"cell": {"columns": 1, "rows": 1}},
        {"slot_ms": 0.5, "ues": {"speed_kmh": 1}, "channel": {"los": "los"}},
    ],
)
def test_sparse_prints_find_a_short_overlap_and_no_false_one(world):
    twin.export_channel(world | {"slots": 6000}, "h.npy")

    def part(first, slots):
        return World.parse(trace("h.npy", first_slot=first) | {"slots": slots}).fitted()

    learned = Stretch.of(part(0, 3000), 1)
    assert len(learned.prints) < 140_000
    assert learned.is_in(part(2999, 3000), 1) and learned.is_in(part(1001, 4), 1)
    assert not learned.is_in(part(3000, 3000), 1)


class Informed(Codeword):
    def learned_from(self):
        return {"table": [Stretch.of(World.parse({"slots": 5}).fitted(), seed=2)]}


def test_any_part_may_say_what_it_learned_from():
    with pytest.raises(InputError, match=r"belief\.table: .* seed 2 is scored"):
        twin.check(SMALL, {"policies.*.belief": Informed, "seeds": 2})
