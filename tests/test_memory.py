"""The feedback scheme with memory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import twin
from tests.conftest import SMALL
from tests.test_network import driving
from tests.textbook import gaussian
from twin.arrays import unit
from twin.feedback.innovation import Coder
from twin.feedback.memory import WithMemory


def policy(period_slots=1, **scheme):
    plan = {"type2_period_slots": period_slots, "scheme": {"kind": "memory"} | scheme}
    return {"preset": "type2-wmmse", "plan": plan}


def ends(simulation, cell=0):
    sector = simulation._network.sectors[cell]
    return sector._at_ues["plan.scheme at the UEs"], sector.parts["plan.scheme"]


def follow(coder, channels):
    memory, scores = coder.blank(channels.shape[1]), []
    for x in channels.astype(np.complex64):
        memory = coder.decode(coder.encode(x, memory), memory)
        scores.append(np.mean(abs(np.vecdot(unit(memory.last), unit(x))) ** 2))
    return scores


def test_it_keeps_the_contract():
    twin.testing.check(WithMemory)


@pytest.mark.parametrize(("subbands", "bits"), [(1, 16), (13, 60)])
def test_a_still_channel_is_described_ever_better(subbands, bits):
    rng = np.random.default_rng(0)
    delays = np.exp(2j * np.pi * np.outer(np.arange(subbands), [0, 1.3, 2.5]) / 13)
    channel = delays @ gaussian(rng, 6, 3, 8)
    scores = follow(Coder((4, 1), subbands, bits, 20), np.tile(channel, (40, 1, 1, 1)))
    assert scores[0] < 0.85 < 0.93 < np.mean(scores[-5:])


def test_a_ue_in_a_small_subspace_gets_more_than_any_fixed_codebook_could_give():
    rng = np.random.default_rng(0)
    channels = gaussian(rng, 150, 20, 1, 2) @ gaussian(rng, 20, 2, 8)
    bound = 1 - 7 / 8 * 2 ** (-12 / 7)  # of any 12-bit codebook on 8 ports, for isotropic vectors
    assert np.mean(follow(Coder((4, 1), 1, 12, 20), channels)[-50:]) > bound + 0.1


@given(
    seed=st.integers(0, 99),
    bits=st.integers(6, 200),
    subbands=st.sampled_from([1, 2, 13, 52]),
    layout=st.sampled_from([(1, 1), (2, 2), (8, 2)]),
)
def test_fields_fit_their_widths_and_the_budget(seed, bits, subbands, layout):
    coder, rng = Coder(layout, subbands, bits, 20), np.random.default_rng(seed)
    memory = coder.blank(3)
    for x in gaussian(rng, 3, 3, subbands, 2 * layout[0] * layout[1]).astype(np.complex64):
        x[0] = 0
        fields = coder.encode(x, memory)
        widths = np.hstack([np.tile(coder.header, (3, 1)), coder.widths(fields[:, :2])])
        assert ((fields >= 0) & (fields >> widths == 0)).all()
        assert widths.sum(axis=1).max() <= bits
        memory = coder.decode(fields, memory)
        assert np.isfinite(memory.last).all()


@pytest.mark.parametrize("delay_slots", [0, 1, 4])
@pytest.mark.parametrize("antennas", [1, 4])
def test_the_ends_agree_again_after_every_run_of_lost_reports(delay_slots, antennas):
    settings = {"feedback.loss": 0.1, "feedback.delay_slots": delay_slots, "cell.subbands": 3}
    settings |= {"slots": 170, "ues.antennas": antennas, "events": [{"kind": "leave", "slot": 150}]}
    simulation = twin.Simulation(SMALL, policy(), 1, settings)
    while not simulation.done:
        simulation.step()
    at_ues, at_station = ends(simulation)
    assert 50 < at_station._counts.min() <= at_station._counts.max() < 150
    np.testing.assert_array_equal(at_ues._counts, at_station._counts)
    np.testing.assert_array_equal(at_ues._memory.last, at_station._memory.last)
    np.testing.assert_array_equal(at_ues._memory.basis, at_station._memory.basis)


def test_a_tenth_of_the_reports_lost_costs_little(simulate):
    settings = {"slots": 400, "ues.speed_kmh": 3, "cell.subbands": 13, "policies": {"p": policy(2)}}
    whole, lossy = (simulate(settings | {"feedback.loss": loss}).slots for loss in (0, 0.1))
    assert lossy["rate"].mean() > 0.95 * whole["rate"].mean()


def test_both_ends_start_afresh_after_a_handover(tmp_path):
    scenario = driving(tmp_path, (0, -80), (4, 80), feedback={"loss": 0.1, "delay_slots": 0})
    simulation = twin.Simulation(scenario, policy())
    cells = [simulation.step().cell[0] for _ in range(simulation.slots)]
    at_ues, at_station = ends(simulation, cell=1)
    assert 0.8 * cells.count(1) < at_station._counts[0] < cells.count(1)
    np.testing.assert_array_equal(at_ues._memory.last, at_station._memory.last)


def test_the_ends_agree_although_ues_sleep_and_stand_for_new_users():
    traffic = {"model": "ftp1", "packet_bytes": 30_000, "packets_per_s": 60}
    settings = {"slots": 400, "traffic": traffic, "feedback": {"loss": 0.2, "delay_slots": 3}}
    simulation = twin.Simulation(
        SMALL, policy(), 1, settings | {"events": [{"kind": "leave", "slot": 380}]}
    )
    at_ues, at_station = ends(simulation)
    agreed, silent_slots = [], np.zeros(4)
    while not simulation.done:
        silent_slots += 1
        for report in simulation.step().reports:
            silent_slots[report.ues] = 0
        same = (at_ues._memory.last == at_station._memory.last).all(axis=(1, 2))
        agreed += same[silent_slots > 6].tolist()
    assert len(agreed) > 100 and all(agreed)
