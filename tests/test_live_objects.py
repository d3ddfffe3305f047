"""Python objects as the settings of parts."""

import threading
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from numpy.typing import NDArray
from torch import nn

import twin
from tests.conftest import SMALL, TINY_OFFLINE, simulate_into
from tests.plug_ins import MatchedFilter, Rayleigh
from twin import InputError
from twin.feedback.standard import Type1
from twin.mac.plans import Periodic

PRECODER = "policies.type1-wmmse.precoder"
BRIEF = SMALL | {"slots": 6}


def gain(value):
    net = nn.Linear(1, 1, bias=False)
    nn.init.constant_(net.weight, value)
    return net


class Scaled(MatchedFilter):
    """Its power is the square of its network's weight, which training halves in slot 3."""

    net: nn.Module
    trains: bool = False

    def precode(self, estimate, request):
        if self.trains and request.slot == 3:
            self.net.weight.data /= 2
        return super().precode(estimate, request) * self.net.weight.item()


class Holding(MatchedFilter):
    thing: Any = None
    read: Callable = float

    def precode(self, estimate, request):
        return super().precode(estimate, request) * float(self.read(self.thing))


class Faded(Rayleigh):
    net: nn.Module

    def respond(self, slots):
        return super().respond(slots) * self.net.weight.item()


class Turned(Type1):
    order: NDArray[np.int64]

    def decode(self, payload, occasion):
        return super().decode(payload, occasion)[..., self.order]


@dataclass
class Fitted:
    coefficient: float

    def predict(self):
        return self.coefficient


def powers(run, **at):
    slots = run.slots.query("slot > 0")
    for key, value in at.items():
        slots = slots[slots[key] == value]
    return slots.groupby("slot")["power"].sum().round(4).tolist()


def key_of(overrides):
    return twin.check(BRIEF, overrides).units()[0].key


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_each_unit_trains_its_own_copy_of_a_network(simulate, jobs):
    net = gain(1.0)
    run = simulate({PRECODER: Scaled(net=net, trains=True), "seeds": 2}, BRIEF, jobs=jobs)
    assert powers(run, seed=1) == powers(run, seed=2) == [1, 1, 0.25, 0.25, 0.25]
    assert net.weight.item() == 1


def test_a_simulation_starts_again_from_the_network_as_it_was_given():
    net = gain(1.0)
    simulation = twin.Simulation(BRIEF, "type1-wmmse", 1, {PRECODER: Scaled(net=net, trains=True)})
    for _ in range(5):
        simulation.step()
    assert (simulation.policy.precoder.net.weight.item(), net.weight.item()) == (0.5, 1)
    nn.init.zeros_(net.weight)
    simulation.reset()
    assert simulation.policy.precoder.net.weight.item() == 1


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda x: np.full(3, x, np.complex64), lambda array: array.real[0]),
        (lambda x: torch.ones(2, requires_grad=True) * x, lambda tensor: tensor.detach()[0]),
        (lambda x: lambda: x, lambda function: function()),
        (lambda x: Fitted(x), lambda model: model.predict()),
        (lambda x: Fitted(x).predict, lambda method: method()),
        (lambda x: {"nets": [gain(x)]}, lambda table: table["nets"][0].weight.item()),
        (lambda x: MatchedFilter(backoff=x), lambda part: part.backoff),
    ],
)
def test_any_object_reaches_the_unit_and_its_content_is_in_the_hash(simulate, make, read):
    def ways(x):
        yield {PRECODER: Holding(thing=make(x), read=read)}
        yield {PRECODER: {"kind": Holding, "thing": make(x), "read": read}}
        yield {PRECODER: Holding(thing=make(x), read=read, backoff=0.1), f"{PRECODER}.backoff": 1.0}

    (half,), (quarter,) = ({key_of(way) for way in ways(x)} for x in (0.5, 0.25))
    assert half != quarter
    assert powers(simulate([*ways(0.5)][-1], BRIEF)) == [0.25] * 5


def test_buffers_layers_and_frozen_weights_are_in_the_hash():
    nets = [nn.Sequential(gain(1.0), nn.BatchNorm1d(1), nn.ReLU()) for _ in range(5)]
    nets[1][1].running_mean += 1
    nets[2][2] = nn.Tanh()
    nets[3].requires_grad_(False)
    keys = [key_of({PRECODER: Scaled(net=net)}) for net in nets]
    assert len(set(keys)) == 4 and keys[0] == keys[4]


def test_an_optimiser_given_apart_still_trains_the_units_network():
    net = gain(1.0)
    optimiser = torch.optim.SGD([{"params": net.parameters()}], 1)
    given = {PRECODER: Holding(thing=net), f"{PRECODER}.read": optimiser.step}
    part = twin.Simulation(BRIEF, "type1-wmmse", 1, given).policy.precoder
    assert part.read.__self__.param_groups[0]["params"][0] is part.thing.weight is not net.weight


def test_a_result_is_reused_until_the_weights_change():
    net = gain(1.0)
    given = {PRECODER: Scaled(net=net)}
    (part,) = simulate_into("out", given, BRIEF).path.glob("slots/00001*")
    written_ns = part.stat().st_mtime_ns
    simulate_into("out", given, BRIEF)
    assert part.stat().st_mtime_ns == written_ns
    nn.init.constant_(net.weight, 0.5)
    with pytest.raises(InputError, match=r"precoder\.net was <live Linear \w+> and is now <live"):
        simulate_into("out", given, BRIEF)


def test_the_folders_scenario_runs_only_with_the_object_given_again():
    simulate_into("out", {PRECODER: Scaled(net=gain(0.5))}, BRIEF)
    tables = tomllib.loads(Path("out/scenario.toml").read_text())
    assert tables["policies"]["type1-wmmse"]["precoder"]["net"].startswith("<live Linear ")
    with pytest.raises(InputError, match=rf"{PRECODER}\.net: was a Python object \(Linear\)"):
        twin.check("out/scenario.toml")
    again = simulate_into("again", {f"{PRECODER}.net": gain(0.5)}, "out/scenario.toml")
    assert powers(again) == [0.25] * 5


@pytest.mark.parametrize("key", [PRECODER, f"{PRECODER}.net"])
def test_objects_may_be_swept(key):
    values = [gain(x) if key.endswith("net") else Scaled(net=gain(x)) for x in (1.0, 0.5)]
    given = {PRECODER: Scaled(net=gain(0.1)), f"sweep.{key}": values}
    for _ in range(2):
        run = simulate_into("out", given, BRIEF)
    assert len(run.manifest.units) == 2
    assert [powers(run, **{key: label})[0] for label in run.slots[key].unique()] == [1, 0.25]
    with pytest.raises(InputError, match="was a Python object"):
        twin.check("out/scenario.toml")
    with pytest.raises(InputError, match="lists a value twice"):
        twin.check(BRIEF, given | {f"sweep.{key}": values[:1] * 2})


def test_a_channels_network_shapes_the_world_the_export_and_the_offline_model(simulate, tmp_path):
    full, half = (twin.dataset(BRIEF, None, {"channel": Faded(net=gain(x))}) for x in (1.0, 0.5))
    np.testing.assert_allclose(half["channel"], full["channel"] / 2)
    assert twin.export_channel(BRIEF, "h.npy", {"channel": Faded(net=gain(1.0))}).exists()
    worlds = [twin.check(BRIEF, {"channel": Faded(net=gain(x))}).points[0] for x in (1.0, 0.5)]
    assert worlds[0].world_hash != worlds[1].world_hash
    for x in 1.0, 0.5, 1.0:
        simulator = {"policies.p.belief.simulator.channel": Faded(net=gain(x))}
        simulate({"policies": {"p": TINY_OFFLINE}} | simulator, BRIEF)
    assert len(list(tmp_path.glob("cache/models/*.safetensors"))) == 2


def test_a_scheme_may_hold_an_array_in_a_data_set_and_under_an_override():
    class Local(Turned):
        pass

    scheme = Local(order=np.arange(8)[::-1])
    data = twin.dataset(BRIEF, schemes={"turned": scheme})
    np.testing.assert_allclose(data["turned"], data["type1"][..., ::-1], atol=1e-6)
    plan = "policies.type1-wmmse.plan"
    given = {plan: Periodic(scheme=scheme), f"{plan}.scheme.mode": 2}
    own = twin.Simulation(BRIEF, "type1-wmmse", 1, given).policy.plan.scheme
    assert (type(own), own.mode, own.order[0]) == (Local, 2, 7)


@pytest.mark.slow
def test_a_part_with_a_network_passes_the_check():
    assert twin.testing.check(Scaled(net=gain(1.0), trains=True)) is None


def test_a_stable_baselines_model_comes_without_its_environment(simulate):
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.A2C("MlpPolicy", "CartPole-v1", verbose=1, seed=0).learn(5)
    model.env.lock = threading.Lock()
    state = np.zeros(4)
    given = {
        PRECODER: Holding(
            thing=model, read=lambda m: 0.5 + m.predict(state, deterministic=True)[0] / 2
        )
    }
    action = model.predict(state, deterministic=True)[0]
    assert powers(simulate(given, BRIEF)) == [(0.5 + action / 2) ** 2] * 5
    before = key_of(given)
    assert key_of(given) == before
    model.learn(5)
    assert key_of(given) != before


def test_an_object_that_cannot_be_copied_is_refused_by_its_key():
    with pytest.raises(InputError, match=rf"{PRECODER}\.thing: each unit needs its own copy"):
        twin.check(BRIEF, {PRECODER: Holding, f"{PRECODER}.thing": threading.Lock()})


@pytest.mark.parametrize("more", [{}, {f"{PRECODER}.trains": False}])
def test_an_attribute_set_on_an_object_works_or_is_refused(simulate, more):
    part = Scaled(net=gain(1.0))
    part.backoff = 0.5
    assert powers(simulate({PRECODER: part} | more, BRIEF)) == [0.5] * 5
    part.backoff = -1
    with pytest.raises(InputError, match=rf"{PRECODER}\.backoff: must be greater than 0"):
        twin.check(BRIEF, {PRECODER: part} | more)
    part.backoff, part.head = 0.5, gain(1.0)
    with pytest.raises(InputError, match=rf"{PRECODER}\.head: is set on this Scaled.*head: Linear"):
        twin.check(BRIEF, {PRECODER: part} | more)


def test_an_array_is_a_list_where_a_list_is_wanted():
    class Listing(MatchedFilter):
        gains: list[float]

    given = {PRECODER: Listing, f"{PRECODER}.gains": np.ones(2)}
    study = twin.check(BRIEF, given | {f"sweep.{PRECODER}.backoff": np.array([0.5, 1])})
    assert study.resolved()["policies"]["type1-wmmse"]["precoder"]["gains"] == [1, 1]
    assert len(study.points) == 2
