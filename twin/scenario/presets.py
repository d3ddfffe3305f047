"""The presets. docs/policies.md says how their settings were tuned."""

from typing import Any

Parts = dict[str, dict[str, Any]]

DEFAULT_PARTS: Parts = {
    "plan": {"kind": "periodic"},
    "estimator": {"kind": "ls"},
    "belief": {"kind": "codeword"},
    "scheduler": {"kind": "all"},
    "precoder": {"kind": "wmmse"},
    "adaptation": {"kind": "outer-loop"},
}

_WITH_TYPE2 = {"kind": "periodic", "type2_period_slots": 10}
_TRACKED = {"kind": "tracking", "calibration": 0}
_ON_MOMENTS = {"kind": "moment-wmmse"}

PRESETS: dict[str, Parts] = {
    "oracle": {
        "plan": {"kind": "periodic", "type1_period_slots": 0},
        "belief": {"kind": "oracle"},
        "adaptation": {"kind": "outer-loop", "first_offset_db": 0},
    },
    "type1-ezf": {"precoder": {"kind": "ezf"}},
    "type1-wmmse": {},
    "type1-stochastic": {
        "belief": {"kind": "noisy-codeword"},
        "precoder": {"kind": "stochastic-wmmse"},
    },
    "type2-wmmse": {
        "plan": {"kind": "periodic", "type1_period_slots": 0, "type2_period_slots": 1},
    },
    "paper-offline": {
        "belief": {"kind": "paper-offline"},
        "precoder": {"kind": "stochastic-wmmse"},
    },
    "paper-online": {
        "plan": _WITH_TYPE2,
        "belief": {"kind": "paper-online"},
        "precoder": {"kind": "stochastic-wmmse"},
    },
    "tracked-type1": {"belief": _TRACKED, "precoder": _ON_MOMENTS},
    "tracked": {"plan": _WITH_TYPE2, "belief": _TRACKED, "precoder": _ON_MOMENTS},
    "tracked-elevation": {
        "plan": _WITH_TYPE2,
        "belief": _TRACKED | {"kind": "tracking-elevation"},
        "precoder": _ON_MOMENTS,
    },
    "mixture": {
        "plan": {"kind": "periodic", "probing": False},
        "belief": {"kind": "offline-cvae", "network": "mixture", "learning_rate": 0.02},
        "precoder": _ON_MOMENTS,
    },
    "offline-cvae": {"belief": {"kind": "offline-cvae"}, "precoder": _ON_MOMENTS},
    "online-cvae": {
        "plan": _WITH_TYPE2,
        "belief": {"kind": "online-cvae"},
        "precoder": _ON_MOMENTS,
    },
    "finetuned-cvae": {
        "plan": _WITH_TYPE2,
        "belief": {"kind": "finetuned-cvae"},
        "precoder": _ON_MOMENTS,
    },
    "adaptive": {
        "plan": {"kind": "budgeted"},
        "estimator": {"kind": "predictor"},
        "belief": {"kind": "tracking"},
        "precoder": _ON_MOMENTS,
    },
    "adaptive-learned": {
        "plan": {"kind": "budgeted", "scheme": {"kind": "memory"}},
        "estimator": {"kind": "predictor"},
        "belief": {"kind": "tracking"},
        "precoder": _ON_MOMENTS,
    },
}
