"""Leaving out the events that a shortened run does not reach."""

from contextlib import suppress

from twin.channel.world import World
from twin.errors import InputError
from twin.scenario.loading import Document
from twin.scenario.schema import Scenario
from twin.world.events import Join, Leave, UeEvent


def shortened(document: Document, longest: int = 0) -> tuple[Document, Scenario, str]:
    """The document without the events after its end, its scenario, and a note if there were any.

    An event after the end of the file's own run, and of a sweep's `longest`, is a mistake.
    """
    scenario = Scenario.parse(document.tables)
    starts = [event.start_slot(scenario.slot_s) for event in scenario.events]
    if "slots" not in document.tables or max(starts, default=0) < scenario.slots:
        return document, scenario, ""
    end = max(_own_slots(document, scenario), longest, scenario.slots)
    scenario.check_events_end_by(end)
    tables = document.tables["events"]
    kept = [table for table, slot in zip(tables, starts, strict=True) if slot < scenario.slots]
    left_out = sorted(slot for slot in starts if slot >= scenario.slots)
    note = (
        f"With slots = {scenario.slots}, the run ends before {len(left_out)} of its {len(starts)} "
        f"events, which are left out (the first is at slot {left_out[0]})."
    )
    if absent := _yet_to_join(scenario):
        kept.append({"kind": "leave", "slot": 0, "ue": absent})
        note += f" UEs {absent} would join later, and so are absent throughout."
    document = document.changed({("events",): kept})
    return document, Scenario.parse(document.tables), note


def _own_slots(document: Document, scenario: Scenario) -> int:
    """The length of the run before any override. A trace gives it itself."""
    if isinstance(document.file_slots, int):
        return document.file_slots
    if scenario.channel.recorded:
        with suppress(InputError):
            whole = Scenario.parse(document.changed({("slots",): None, ("events",): None}).tables)
            return World.fitted(whole).slots
    return int(Scenario.model_fields["slots"].default)


def _yet_to_join(scenario: Scenario) -> list[int]:
    """The UEs that are absent until an event after the end."""
    count = World.fitted(scenario.model_copy(update={"events": []})).ues.count
    waits: dict[int, bool] = {}
    for slot, event in scenario.timeline(UeEvent):
        for ue in event.ues(count) if isinstance(event, Join | Leave) else ():
            waits.setdefault(ue, isinstance(event, Join) and slot >= scenario.slots)
    return [ue for ue in range(count) if waits.get(ue)]
