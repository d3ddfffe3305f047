"""The columns of a run folder's Parquet datasets."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from twin.errors import InputError


def _column(name: str, kind: pa.DataType, unit: str, meaning: str) -> pa.Field:
    return pa.field(name, kind, metadata={"unit": unit, "description": meaning})


_UNIT = [
    _column("policy", pa.string(), "", "The policy's name"),
    _column("seed", pa.int64(), "", "The seed"),
]
_TIME = [
    _column("slot", pa.int64(), "slot", "From 0"),
    _column("time_s", pa.float64(), "s", "Start of the slot"),
]
_UE = _column("ue", pa.int32(), "", "From 0")

SGCS_COLUMNS = [f"sgcs_{layer}" for layer in (1, 2, 3, 4)]

DATASETS = {
    "slots": [
        *_UNIT,
        *_TIME,
        _UE,
        _column("present", pa.bool_(), "", "False before a UE joins and after it leaves"),
        _column("scheduled", pa.bool_(), "", "Whether the scheduler chose the UE"),
        _column("power", pa.float32(), "", "Its share of the transmit power"),
        _column(
            "sinr_db",
            pa.float32(),
            "dB",
            "2^(rate / rank) - 1, at least -100; null if not scheduled",
        ),
        _column(
            "rate",
            pa.float64(),
            "bit/s/Hz",
            "log2(1 + SINR), the mean over subbands, summed over layers",
        ),
        _column(
            "angle_deg",
            pa.float32(),
            "degree",
            "Between the channel's and the belief's principal directions; null if not eligible",
        ),
        _column("feedback_bits", pa.int32(), "bit", "Sent in this slot, lost or not"),
        _column("pilot_ports", pa.int32(), "", "Sent by the whole cell in this slot"),
        _column("cqi", pa.int8(), "", "The 4-bit CQI sent in this slot; 15 is saturated"),
        _column("csi_age_slots", pa.int32(), "slot", "Since the newest measurement in the belief"),
        _column("model_version", pa.int32(), "", "Of the model that served; 0 is none"),
        _column("pmi_bits", pa.int32(), "bit", "Of the feedback bits, the schemes' payloads"),
        _column("cqi_bits", pa.int32(), "bit", "Of the feedback bits, the RI, CQIs and levels"),
        _column("rank", pa.int8(), "", "The layers that it was sent"),
        _column("cell", pa.int16(), "", "The cell that it belongs to; null during a handover"),
        _column("ri", pa.int8(), "", "The rank that it reported in this slot"),
        *(
            _column(name, pa.float32(), "", f"Of layer {layer}, in the report about this slot")
            for layer, name in enumerate(SGCS_COLUMNS, 1)
        ),
    ],
    "training": [
        *_UNIT,
        _column("slot", pa.int64(), "slot", "When the job started; null if before the run"),
        _TIME[1],
        _column("ue", pa.int32(), "", "Whose model; null if all UEs share it"),
        _column("ready_slot", pa.int64(), "slot", "The first slot that the model can serve"),
        _column("model_version", pa.int32(), "", "The version that it makes"),
        _column(
            "deployed",
            pa.bool_(),
            "",
            "False if it diverged or was rejected, or the run ended first",
        ),
        _column("labels", pa.int64(), "", "Training examples"),
        _column("steps", pa.int64(), "", "Gradient steps"),
        _column("loss", pa.float64(), "", "The last epoch's mean loss"),
        _column("kl", pa.float64(), "nat", "The last epoch's KL term"),
        _column("losses", pa.list_(pa.float64()), "", "Each epoch's mean loss"),
        _column("part", pa.string(), "", "The key of the part that trained"),
        _column("cell", pa.int16(), "", "The cell that ran the job"),
    ],
    "events": [
        *_UNIT,
        *_TIME,
        _column(
            "kind", pa.string(), "", "A scripted event, a step in a model's life or a handover"
        ),
        _column("ue", pa.int32(), "", "Null if it concerns the whole cell"),
        _column("detail", pa.string(), "", "Its settings or the model's version, as JSON"),
        _column("cell", pa.int16(), "", "Where it happened; null for a scripted event"),
    ],
    "packets": [
        *_UNIT,
        _column("slot", pa.int64(), "slot", "When it arrived"),
        _TIME[1],
        _UE,
        _column("bytes", pa.int64(), "byte", "Its size"),
        _column("delivered_bytes", pa.int64(), "byte", "Of those, how many were decoded"),
        _column("outcome", pa.string(), "", "delivered, dropped (at a full queue) or unfinished"),
        _column("delay_ms", pa.float64(), "ms", "To the end of its last slot, if it was delivered"),
        _column(
            "throughput_mbps", pa.float64(), "Mbit/s", "Delivered bits over its time in the cell"
        ),
    ],
    "beams": [
        *_UNIT,
        *_TIME,
        _UE,
        _column(
            "x_m",
            pa.float32(),
            "m",
            "Along the first cell's boresight; null if the channel has no positions",
        ),
        _column("y_m", pa.float32(), "m", "Across boresight"),
        _column(
            "azimuth_deg", pa.float32(), "degree", "Of its strongest direction; null if absent"
        ),
        _column("rate", pa.float32(), "bit/s/Hz", "As in slots"),
        _column(
            "pattern",
            pa.list_(pa.uint8()),
            "1/255",
            "Its beam's field strength from -90 to 90 degrees, relative to a full-power beam",
        ),
        _column("cell", pa.int16(), "", "As in slots"),
    ],
}

_SWEPT_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def schemas(swept: Mapping[str, Any], extra: Mapping[str, str]) -> dict[str, pa.Schema]:
    """Each dataset's schema, with the swept keys, and the parts' own columns in `slots`."""
    taken = {field.name for field in DATASETS["slots"]} | set(swept)
    if clash := sorted(taken & set(extra)):
        raise InputError(f"a plug-in's column {clash[0]!r} has the name of one of twin's own")
    keys = [_column(key, _SWEPT_TYPES[type(value)], "", "Swept") for key, value in swept.items()]
    own = [_column(name, pa.float64(), unit, "From a part") for name, unit in extra.items()]
    return {
        name: pa.schema([*fields, *keys, *(own if name == "slots" else [])])
        for name, fields in DATASETS.items()
    }
