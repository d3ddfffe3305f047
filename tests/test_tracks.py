"""Track files, as people and their tools save them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import ROOT
from tests.test_channel import positions
from twin import InputError, Simulation
from twin.channel import generate
from twin.world.location import Location

CLEAN = "ue,time_s,x_m,y_m\n2,0,100.5,-20\n2,1,110,-20\n10,0,80,5\n10,1,80,15\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("y_m\n", "y_m\n,[s],[m],[m]\n"),
        "Drive test, Tuesday\n\n" + CLEAN.replace("\n", "\n,,,\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        CLEAN.replace("ue,", "Vehicle ID,") + "# the end\n",
        CLEAN.replace("\n2,", "\n#2,").replace("\n10,", "\n#10,"),
        "id,vehicle_id,t,x,y\n1,a,0,100.5,-20\n2,a,1,110,-20\n3,b,0,80,5\n4,b,1,80,15\n",
        CLEAN.replace(",0,", ",2024-05-31T23:59:59Z,").replace(",1,", ",2024-06-01T00:00:00Z,"),
        '"Y (m)", "X (m)", "Time [s]", "UE", note\n'
        "15, 80, 1, 10, a\n-20,110,1,2,\n5,80,0,10\n-20,100.5,0,2.0\n",
    ],
)
def test_track_files_as_people_save_them_give_the_same_positions(tmp_path, text):
    (tmp_path / "track.csv").write_bytes(text.encode())
    xy = positions(slots=3, slot_ms=500, ues={"track_path": "track.csv"})
    np.testing.assert_allclose(xy[1], [[105.25, -20], [80, 10]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b,c\n1,2,3\n", "no header line"),
        ("t,x,y\n0,1,2\n1,fast,2\n", "line 3: x_m must be a number"),
        ("t;x;y\n0;1,234;2\n", "decimals or thousands"),
        ("t,x,y\n0,100,5,20\n", "4 values under 3 headings"),
        ("t,x,y\n0,100,\n", "line 2: y_m must be a number, not ''"),
        ("t,x,y\n0,100,0\n0,50,0\n1,50,0\n", "ue column"),
        ("t,x,y\n500,100,0\n", "from 500 to 500 s, but none .* ues.track_start_s"),
        ("t,x,y\n0,100,0\n1,110,0\n2,400,0\n", "line 4: the UE is 290.0 m from .* in line 3"),
        ("t,x,y\n0,100,0\n#REF!,105,0\n1,110,0\n", "line 3: #REF! is a spreadsheet's error"),
        ("ue,t,x,y\n1,0,100,0\n#N/A,1,110,0\n", "line 3: #N/A is a spreadsheet's error"),
        ("t,x,y\n0,11.0011,48.0002\n1,11.0012,48.0003\n", "degrees .* site.latitude_deg"),
        ("t,x,y\n0,80,0\n0.5,120,40\n1,90,0\n1.5,120,50\n", "line 3: the UE zigzags"),
        ("t,lat,lon\n0,48,11\n", "degrees .* site.latitude_deg"),
        ("t,x,y\n0,691000,5334000\n", "km from the base station.* site.position_m"),
        ("t,plate,x,y\n0,A,80,0\n1,B,99,40\n2,A,90,0\n3,B,99,50\n", "track_columns.ue = 'plate'"),
        ("t,x,y,z\n0,100,0,100\n1,110,0,100\n", "100 to 100 m high, but uma holds"),
        ("t,x,y,z\n0,100,0,2\n1,110,0,\n", "a height in some rows only"),
        ("t,x,y\n31.5.2024 14:30,100,0\n", "line 2: time_s must be seconds, or written as"),
    ],
)
def test_unclear_track_files_are_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "track.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        positions(slots=200, ues={"track_path": "track.csv"})


def presence(path, slots=40, **more):
    """(slot, ue), at 100 ms a slot."""
    world = {"slots": slots, "slot_ms": 100, "ues": {"track_path": path} | more.pop("ues", {})}
    simulation = Simulation(world | more, "type1-wmmse")
    outcomes = [simulation.step() for _ in range(slots)]
    assert not any(each.rates[~each.present].any() for each in outcomes)
    return np.array([each.present for each in outcomes])


CARS = {0: {"a": 80, "once": 90}, 1: {"a": 90, "b": 120}, 2: {"b": 130}, 3: {"a": 900, "b": 140}}
CARS |= {4: {"a": 910}, 5: {}, 500: {"late": 70}}
FCD_XML = (
    "<?xml version='1.0'?>\n<fcd-export>"
    + "".join(
        f'<timestep time="{time}.00">'
        + "".join(f'<vehicle id="{name}" x="{x}" y="5" z="512"/>\n' for name, x in cars.items())
        + "</timestep>"
        for time, cars in CARS.items()
    )
    + "</fcd-export>"
)
FCD_CSV = (
    "timestep_time;vehicle_id;vehicle_speed;vehicle_x;vehicle_y;person_id;person_x;person_y\n"
    + "".join(
        "".join(
            f"{time}.00;;;;;b;{x};5\n" if name == "b" else f"{time}.00;{name};9;{x};5;;;\n"
            for name, x in cars.items()
        )
        or f"{time}.00;;;;;;;\n"
        for time, cars in CARS.items()
    )
)


@pytest.mark.parametrize("name", ["fcd.xml", "fcd.csv", "fcd.xml.gz"])
@pytest.mark.parametrize("more", [{}, {"network": {"sites": [{"position_m": [0, 0]}]}}])
def test_sumos_vehicles_are_present_while_they_drive_and_not_while_they_teleport(name, more):
    content = (FCD_CSV if "csv" in name else FCD_XML).encode()
    Path(name).write_bytes(gzip.compress(content) if "gz" in name else content)
    slots = sorted(np.flatnonzero(own).tolist() for own in presence(name, **more).T)
    assert slots == [[0], [*range(11), *range(30, 40)], [*range(10, 31)]]


def test_a_start_time_picks_the_window_of_sumos_own_output():
    ues = {"track_path": str(ROOT / "scenarios/city-tracks/run.xml.gz"), "track_start_s": 10}
    early = positions(slots=30, slot_ms=1000, ues=ues)
    late = positions(slots=10, slot_ms=1000, ues=ues | {"track_start_s": 30})
    np.testing.assert_allclose(late, early[20:])
    assert early.shape[1] == 10 and 4 < np.linalg.norm(np.diff(early, axis=0), axis=2).mean() < 9


def test_a_row_number_called_id_is_no_ue_and_other_columns_do_no_harm():
    rows = [f"{k + 1},{k},{100 + 10 * k},0,{'AB'[k > 1]}" for k in range(4)]
    Path("t.csv").write_text("\n".join(["id,time,x,y,road", *rows]))
    assert positions(slots=3, slot_ms=1000, ues={"track_path": "t.csv"}).tolist() == [
        [[100, 0]],
        [[110, 0]],
        [[120, 0]],
    ]


def test_columns_can_be_named_and_a_single_row_at_time_0_stands_still():
    Path("t.csv").write_text(
        "Zeit;Kennzeichen;Ost;Nord\n0;M-A 1;100;0\n0;M-B 2;50;9\n1;M-B 2;60;9\n"
    )
    named = {"time": "zeit", "ue": "Kennzeichen", "x": "Ost", "y": "Nord"}
    assert presence("t.csv", ues={"track_columns": named}).sum(axis=0).tolist() == [40, 11]


GPX = """<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1">
<metadata><time>2020-01-01T00:00:00Z</time></metadata><trk><trkseg>
<trkpt lat="48.001" lon="11"><ele>520</ele><time>2024-05-31T12:00:00Z</time></trkpt>
<trkpt lat="48" lon="11.002"><ele>523</ele><time>2024-05-31T14:00:20+02:00</time></trkpt>
</trkseg></trk></gpx>"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("drive.GPX", GPX),
        ("t.csv", "time,Latitude,Longitude,altitude\n0,48.001,11,520\n20,48,11.002,523\n"),
        ("t.csv", "t,x,y\n0,11,48.001\n20,11.002,48\n"),
    ],
)
def test_degrees_become_metres_from_the_site(name, text):
    Path(name).write_text(text)
    site = {"latitude_deg": 48, "longitude_deg": 11, "bearing_deg": 90}
    found = positions(slots=21, slot_ms=1000, site=site, ues={"track_path": name})[[0, 20], 0]
    # At 48 degrees north, a degree of latitude has 111,190 m and one of longitude 74,625 m.
    np.testing.assert_allclose(found, [[111.19, 0], [0, -149.25]], atol=0.02)


@given(*[st.floats(-720, 720)] * 3)
def test_the_sites_coordinates_put_its_boresight_on_x(x, y, bearing_deg):
    site = Location(position_m=[x, y], bearing_deg=bearing_deg)
    ahead = np.array(complex(x, y) + 50 * np.exp(1j * np.radians(bearing_deg)))
    assert site.from_map(ahead) == pytest.approx(50) and site.on_map(np.array(50)) == pytest.approx(
        ahead
    )


def test_a_tracks_height_is_the_ues():
    Path("high.csv").write_text("t,x,y,z\n0,100,0,12\n1,110,0,12\n")
    Path("flat.csv").write_text("t,x,y\n0,100,0\n1,110,0\n")
    high, given_height, low = (
        generate(slots=5, ues=ues)
        for ues in (
            {"track_path": "high.csv"},
            {"track_path": "flat.csv", "height_m": 12},
            {"track_path": "flat.csv"},
        )
    )
    assert np.array_equal(high, given_height) and not np.allclose(high, low, atol=0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FCD_XML[:200], "damaged or cut short"),
        ("<routes/>", "neither GPX nor SUMO's"),
        ("<gpx/>", "no rows"),
    ],
)
def test_other_xml_is_refused(text, cause):
    Path("t.xml").write_text(text)
    with pytest.raises(InputError, match=cause):
        positions(slots=2, ues={"track_path": "t.xml"})
