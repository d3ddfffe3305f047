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
    "offline-cvae": {
        "belief": {"kind": "offline-cvae"},
        "precoder": {"kind": "stochastic-wmmse"},
    },
    "online-cvae": {
        "plan": {"kind": "periodic", "type2_period_slots": 10},
        "belief": {"kind": "online-cvae"},
        "precoder": {"kind": "stochastic-wmmse"},
    },
    "adaptive": {
        "plan": {"kind": "budgeted"},
        "estimator": {"kind": "predictor"},
        "belief": {"kind": "tracking"},
        "precoder": {"kind": "moment-wmmse"},
    },
}
