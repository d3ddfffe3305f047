"""What twin says while it works: events that are left out, and progress."""

import time
from pathlib import Path

import numpy as np
import pytest
import tomli_w

import twin
from tests.conftest import SMALL, simulate_into, trace
from tests.plug_ins import MatchedFilter
from twin import InputError
from twin.cli.showing import Lines
from twin.progress import Count, listening, progress
from twin.reproduce.commands import _parallel

EVENTS = [
    {"kind": "block", "slot": 10},
    {"kind": "join", "ue": 1, "slot": 40},
    {"kind": "speed", "time_s": 0.15, "speed_kmh": 90},
    {"kind": "environment", "slot": 50},
]
EVENTFUL = SMALL | {"events": EVENTS}


def test_a_shortened_run_is_the_start_of_the_whole_one_and_says_what_it_leaves_out(caplog):
    whole = simulate_into("whole", {}, EVENTFUL).slots.query("slot < 20")
    assert not caplog.messages
    short = simulate_into("short", {"slots": 20}, EVENTFUL).slots
    (note,) = caplog.messages
    assert "3 of its 4 events" in note and "UEs [1]" in note
    np.testing.assert_array_equal(short["present"], whole["present"])
    np.testing.assert_allclose(short["rate"], whole["rate"], atol=1e-3)
    assert simulate_into("again", {}, "short/scenario.toml").slots.equals(short)


def test_each_swept_length_keeps_the_events_that_it_reaches(caplog):
    run = simulate_into("out", {"sweep.slots": [35, 45]}, EVENTFUL)
    kinds = [[kind for _, kind in point.events] for point in run.manifest.points]
    assert kinds == [["leave", "block", "speed"], ["block", "speed", "join"]]
    assert len(caplog.messages) == 2
    worlds = [point.world_hash for point in twin.check("out/scenario.toml").points]
    assert worlds == [point.world for point in run.manifest.points]


def test_an_export_may_be_shortened_and_so_may_a_run_on_it(caplog):
    twin.export_channel(EVENTFUL, "h.npy", {"slots": 30})
    on_file = {"policies": SMALL["policies"], "events": EVENTS[:1]} | trace("h.npy")
    assert twin.check(on_file, {"slots": 5}).points[0].scenario.events == []
    assert len(caplog.messages) == 2
    with pytest.raises(InputError, match="happens at slot 30, but there are only 30 slots"):
        twin.check(on_file, {"slots": 5, "events.0.slot": 30})


@pytest.mark.parametrize("shorter", [{}, {"slots": 20}, {"sweep.slots": [20, 30]}])
def test_an_event_past_the_end_of_the_files_own_run_is_refused(shorter):
    with pytest.raises(InputError, match=r"events\.3: happens at slot 50, but there are only 45"):
        twin.check(EVENTFUL | {"slots": 45}, shorter)


def test_a_changed_setting_is_named_and_not_its_mark():
    Path("s.toml").write_text(tomli_w.dumps(SMALL))
    simulate_into("out", {}, "s.toml")
    with pytest.raises(InputError, match=r"ues\.speed_kmh was \S+ and is now 77"):
        simulate_into("out", {"ues.speed_kmh": 77}, "s.toml")


def wait_until_heard(path):
    """A loop whose second step lasts until a listener has heard of it."""
    for step in progress(range(3), "waiting"):
        for _ in range(3000 * (step == 1)):
            if Path(path).exists():
                break
            time.sleep(0.01)


class Waiting(MatchedFilter):
    signal: str

    def start(self, context):
        super().start(context)
        wait_until_heard(self.signal)


def listener(heard, signal):
    def hear(counts):
        if any(count.label.endswith("waiting") and count.done for count in counts):
            heard.append(counts)
            signal.touch()

    return hear


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_loop_before_a_units_first_slot_is_heard_wherever_it_runs(simulate, tmp_path, jobs):
    heard, signal = [], tmp_path / "heard"
    with listening(listener(heard, signal)):
        part = Waiting(signal=str(signal))
        run = simulate({"policies.type1-wmmse.precoder": part, "seeds": 2}, jobs=jobs)
    assert heard[0][0] == ("Simulating slots", 0, 120)
    assert {Count(f"type1-wmmse, seed {seed}, waiting", 1, 3) for seed in (1, 2)} & {*heard[0]}
    assert not (run.path / ".twin-staging").exists()


def test_the_workers_of_a_reproduction_are_heard(tmp_path):
    heard, signal = [], tmp_path / "heard"
    with listening(listener(heard, signal)), _parallel(1) as parallel:
        list(parallel(wait_until_heard, [signal]))
    assert heard[0] == [("Experiments so far", 0, 1), ("experiment 1, waiting", 1, 3)]


def test_redirected_progress_is_a_few_plain_lines(capsys):
    ticks = iter(np.arange(0, 601, 0.25))
    lines = Lines(lambda: next(ticks))
    for tick in range(2400):
        lines([Count("Simulating slots", tick, 2400), Count("p, training epochs", 1, 4)])
    printed = capsys.readouterr().err.splitlines()
    assert (
        printed[0] == "[0:02] Simulating slots: 7 of 2,400 (0%); p, training epochs: 1 of 4 (25%)"
    )
    assert 10 < len(printed) < 30
