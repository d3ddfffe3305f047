import json
import tomllib

import jsonschema
import pytest
import tomli_w

import twin
from tests.conftest import ROOT, SMALL, cli
from twin import InputError
from twin.scenario import reference
from twin.scenario.loading import bundled, parse_setting

CLEAN = """seed = 3
[cell]
snr_db = 10
[channel]
model = "umi"
los = "nlos"
[policies.Mine]
preset = "type1-wmmse"
scheduler = "round-robin"
"""


@pytest.mark.parametrize("name", bundled())
def test_a_bundled_scenario_is_valid_and_resolves_to_itself(name):
    study = twin.check(name)
    resolved = tomllib.loads(tomli_w.dumps(study.resolved()))
    assert [unit.key for unit in twin.check(resolved).units()] == [
        unit.key for unit in study.units()
    ]
    for tables in resolved, tomllib.loads(bundled()[name].read_text()):
        jsonschema.validate(tables, json.loads(reference.json_schema()))


def test_the_json_schema_rejects_a_misspelt_key():
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"policies": {"a": {"belief": {"widht": 3}}}}, json.loads(reference.json_schema())
        )


def test_the_generated_docs_are_current():
    assert (ROOT / "docs/reference.md").read_text("utf-8") == reference.markdown(), "run make docs"
    assert (
        json.loads((ROOT / "docs/scenario.schema.json").read_text()).keys()
        == json.loads(reference.json_schema()).keys()
    )


def test_defaults_are_those_of_the_contract():
    scenario = twin.check({}).points[0].scenario
    assert (scenario.seed, scenario.slots, scenario.slot_ms, scenario.shape) == (
        1,
        10_000,
        5,
        (10, 1, 32),
    )
    assert (scenario.cell.snr_db, scenario.cell.ports, scenario.cell.tilt_deg) == (None, 8, 7.5)
    assert (
        scenario.feedback.delay_slots,
        scenario.feedback.pilot_gain_db,
        scenario.feedback.cqi,
    ) == (1, 5, "4bit")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().replace("MINE", "Mine"),
        "# My scenario\n\n" + CLEAN.replace("\n", "  \n\n").replace("10", "10.0"),
    ],
)
def test_a_scenario_as_people_type_it_is_the_same_scenario(tmp_path, text):
    (tmp_path / "a.toml").write_text(CLEAN)
    (tmp_path / "b.toml").write_bytes(text.encode())
    assert twin.check("b.toml").units()[0].key == twin.check("a.toml").units()[0].key


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a=1e-3", 0.001),
        ("a=umi", "umi"),
        ('a="1"', "1"),
        ("a=[ue,slot]", ["ue", "slot"]),
        ("a=True", True),
        ("a={b=1}", {"b": 1}),
        ("a=x=y.npy", "x=y.npy"),
    ],
)
def test_set_takes_toml_values_and_bare_words(text, value):
    assert parse_setting(text) == ("a", value)


def test_overrides_keep_a_presets_settings_only_for_its_own_kind():
    policies = {"a": "type2-wmmse", "v1.2": {"preset": "type2-wmmse", "plan": "budgeted"}}
    changes = {
        "policies": policies,
        "policies.a.plan.type2_psk": 4,
        'policies."v1.2".tilt_deg': 2,
        "policies.*.scheduler": "max-rate",
    }
    a, b = twin.check(SMALL, changes).points[0].scenario.document()["policies"].values()
    assert a["plan"]["type2_period_slots"] == 1 and a["plan"]["type2_psk"] == 4
    assert (b["plan"]["kind"], b["tilt_deg"]) == ("budgeted", 2)
    assert a["scheduler"]["kind"] == b["scheduler"]["kind"] == "max-rate"


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    twin.export_channel(SMALL, tmp_path / "data/h.npy")
    (tmp_path / "data/s.toml").write_text(
        'cell.snr_db = 10\nchannel = {model = "trace", path = "h.npy", los = "auto"}'
    )
    assert twin.check("data/s.toml").points[0].scenario.shape == (4, 1, 32)


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"ues.sped_kmh": 3}, r"ues\.sped_kmh: unknown key; did you mean 'speed_kmh'"),
        ({"polices": {}}, "did you mean 'policies'"),
        ({"slots": 0}, "slots: must be greater than or equal to 1; found 0"),
        ({"slots": True}, "slots: must be a valid integer"),
        ({"cell": 3}, "cell: must be a table"),
        ({"slots.x": 3}, "slots is a value"),
        ({"cell.snr_db": float("nan")}, r"cell\.snr_db: must be a finite number"),
        ({"feedback.pilot_gain_db": float("nan")}, r"feedback\.pilot_gain_db"),
        ({"cell.columns": 10**9}, r"cell\.columns"),
        ({"cell.ports": 7}, r"cell\.ports"),
        ({"cell.ports": 12}, r"cell\.ports: 12 ports"),
        ({"cell.port_layout": [1, 4]}, r"cell\.port_layout"),
        ({"ues.max_distance_m": 20}, r"ues\.max_distance_m"),
        ({"ues.position_m": [-100, 0]}, r"ues\.position_m"),
        ({"ues.groups": [{"count": 1}]}, r"ues\.count: is 4, but the groups add up to 1"),
        ({"ues.groups": [{"count": 4, "min_distance_m": 300}]}, r"max_distance_m"),
        ({"ues.mobility": "street-grid", "ues.block_m": 900}, r"ues\.block_m"),
        ({"channel.model": "umma"}, r"channel\.model: 'umma' is unknown; did you mean 'uma'"),
        ({"channel.path": "h.npy"}, r"channel\.path: unknown key"),
        ({"channel.model": "trace"}, r"channel\.path: missing"),
        ({"channel.model": "cdl-a", "cell.snr_db": None}, r"cell\.snr_db: missing"),
        ({"events": [{"kind": "leave", "slot": 60}]}, r"events\.0: happens at slot 60"),
        ({"events": [{"kind": "leave", "slot": 6, "ue": 4}]}, r"events\.0\.ue"),
        ({"events": [{"kind": "leave"}]}, r"events\.0\.slot"),
        ({"policies": {}}, "policies: is empty"),
        ({"policies.online-cvea": {}}, r"policies\.online-cvea\.preset: missing"),
        ({"policies.a.preset": "onlin-cvae"}, "did you mean 'online-cvae'"),
        (
            {"policies.type1-wmmse.precoder.noise": 3},
            r"policies\.type1-wmmse\.precoder\.noise: unknown",
        ),
        ({"policies.online-cvae.plan.type2_period_slots": 0}, "plan: asks for no type2 reports"),
        ({"policies.adaptive.estimator": "vae"}, r"adaptive\.estimator: .*the plan changes them"),
        (
            {"policies.offline-cvae.belief.simulator.ues.speed": 3},
            r"belief\.simulator\.ues\.speed: unknown",
        ),
        ({"policies.a": {"belief": "nowhere:Class"}}, r"policies\.a\.belief\.kind: cannot load"),
        ({"policies.a": {"belief": "pathlib:Path"}}, r"not a subclass of twin\.Belief"),
        ({"sweep": {"ues.speed_kmh": 3}}, r"sweep\.ues\.speed_kmh: must be a list"),
        ({"sweep": {"ues.speed_kmh": [3, -1]}}, r"at \{'ues.speed_kmh': -1\}: ues\.speed_kmh"),
        (
            {"sweep": {key: list(range(1000)) for key in ("slots", "slot_ms", "cell.snr_db")}},
            "1,000,000,000 points .* past the limit",
        ),
    ],
)
def test_bad_input_names_the_key_and_the_cause(overrides, cause):
    with pytest.raises(InputError, match=cause):
        twin.check(SMALL, overrides)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["run", "quickstart", "--set", "ues.sped=3"], "quickstart: ues.sped: unknown key"),
        (["run", "quikstart"], "did you mean 'quickstart'"),
        (["run", "quickstart", "--policy", "onlin-cvae"], "did you mean 'online-cvae'"),
        (["run", "broken.toml"], "line 1"),
        (["run", "empty.toml"], "is empty"),
        (
            ["run", "quickstart", "--set", "channel.model=trace", "--set", "channel.path=no.mat"],
            "channel.path",
        ),
        (["compare", "."], "not a run folder"),
    ],
)
def test_bad_input_exits_2_before_any_work(tmp_path, args, cause):
    (tmp_path / "broken.toml").write_text("slots == 3")
    (tmp_path / "empty.toml").touch()
    result = cli(*args)
    assert result.returncode == 2
    assert cause in result.stderr and "Traceback" not in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"broken.toml", "empty.toml"}


def test_init_writes_a_scenario_and_never_over_one():
    assert cli("init", "mine").returncode == 0
    assert "10 UEs" in cli("check", "mine.toml").stdout
    assert cli("init", "mine").returncode == 2
