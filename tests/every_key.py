"""Every key of a scenario, each with a small scenario in which it takes effect."""

from tests.conftest import TINY
from twin.channel.generated import Cdl, SystemLevel
from twin.channel.neighbours import Neighbours
from twin.channel.traced.model import RayTraced
from twin.mac.schemes import SCHEMES
from twin.mac.settings import Link, Traffic
from twin.nr.report import Feedback
from twin.scenario.policy import PARTS, Policy
from twin.scenario.schema import Scenario
from twin.world.cell import Cell
from twin.world.events import EVENTS
from twin.world.location import Location
from twin.world.network import Deployment, Handover
from twin.world.ues import Ues

_NEEDED = {"points": 200, "drops": 1, "steps": 2, "slot": 5, "antennas": [0], "speed_kmh": 3}
NETWORK = {"cell.snr_db": None, "network": {"sites": 1}, "slots": 50}
TRACED = {
    "channel": {
        "model": "ray-traced",
        "scene": "simple_street_canyon",
        "samples": 2000,
        "depth": 1,
    },
    "site": {"position_m": [-32, 5]},
    "ues.max_distance_m": 70,
}
_ADAPTIVE = {"budgeted", "predictor", "tracking", "moment-wmmse"}


def _tables():
    """Each table's dotted place, its class, and the overrides that bring it into play."""
    plain = {
        "": Scenario,
        "cell.": Cell,
        "ues.": Ues,
        "feedback.": Feedback,
        "channel.": SystemLevel,
    }
    for preset in "adaptive", "type1-stochastic":
        for place, cls in (plain | {"policies.p.": Policy}).items():
            yield place, cls, {"policies": {"p": {"preset": preset}}}
    yield "cell.", Cell, {"cell.snr_db": None, "link": {}}
    yield "channel.", Cdl, {"channel": "cdl-d"}
    yield "link.", Link, {}
    yield "traffic.", Traffic, {"traffic.model": "ftp3"}
    yield "neighbours.", Neighbours, {"cell.snr_db": None, "neighbours.rings": 1}
    yield "feedback.", Feedback, {"ues.antennas": 4, "cell.subbands": 3}
    yield "ues.", Ues, NETWORK
    yield "traffic.", Traffic, NETWORK | {"traffic.model": "ftp1"}
    yield "network.", Deployment, NETWORK
    yield "network.handover.", Handover, NETWORK
    yield "policies.p.", Policy, NETWORK | {"policies": {"p": {"preset": "tracked"}}}
    yield "channel.", RayTraced, TRACED
    yield "site.", Location, TRACED
    for kind, cls in SCHEMES.built_in.items():
        scheme = _table(kind, cls) | (
            {"epochs": 1, "bits": 12} if "epochs" in cls.model_fields else {}
        )
        policy = {"preset": "type2-wmmse", "plan": {"scheme": scheme}}
        wide = {"cell.subbands": 4, "ues.antennas": 2, "slots": 20}
        yield "policies.p.plan.scheme.", cls, wide | {"policies": {"p": policy}}
    for kind, cls in EVENTS.built_in.items():
        yield "events.0.", cls, {"events": [_table(kind, cls)]}
    for key, choices in PARTS.items():
        for kind, cls in choices.built_in.items():
            usual = "adaptive" if kind in _ADAPTIVE else "type1-stochastic"
            policy = TINY.get(kind, {"preset": usual, key: _table(kind, cls)})
            yield f"policies.p.{key}.", cls, {"policies": {"p": policy}, "link": {}}


def _table(kind, cls):
    return {"kind": kind} | {key: _NEEDED[key] for key in _NEEDED if key in cls.model_fields}


def every_key():
    """Each dotted key, its alternatives in the JSON Schema, and those overrides."""
    return [
        (place + key, field.get("anyOf", [field]), overrides)
        for place, cls, overrides in _tables()
        for key, field in cls.model_json_schema()["properties"].items()
    ]


def extremes(alternatives):
    """The least and greatest values that the schema allows, or every choice."""
    for field in alternatives:
        yield from field.get("enum", [True, False] if field.get("type") == "boolean" else [])
        if field.get("type") in ("number", "integer") and "enum" not in field:
            whole = field["type"] == "integer"
            far, step = (2**63 - 1, 1) if whole else (1e300, 1e-300)
            yield field.get("minimum", field.get("exclusiveMinimum", -far) + step)
            yield field.get("maximum", field.get("exclusiveMaximum", far) - (whole or 1e-9))
