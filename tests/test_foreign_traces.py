"""Channel files of other tools, and what `twin check` makes of them."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import twin
from tests.conftest import ROOT, cli
from tests.textbook import gaussian
from twin import InputError
from twin.api.running import check
from twin.channel import generate

# By the deepmimo 4.0.5 package, from five random paths a user: an 8 x 4 panel, every 64th of 512
# subcarriers in 10 MHz, a user with three paths and one with none.
DEEPMIMO = ROOT / "tests/data/deepmimo.npz"
PANEL = {"columns": 8, "rows": 4}


def trace(path, **keys):
    return {"model": "trace", "path": str(path)} | keys


def look(channel, **world):
    world = {"cell": {"snr_db": 10}, "channel": channel, "policies": {"oracle": {}}} | world
    fitted = check(world).points[0].scenario
    return fitted.channel.look(fitted)


def test_deepmimos_paths_and_subcarriers_give_one_channel_at_its_true_power():
    ofdm = trace(DEEPMIMO, layout="deepmimo", variable="ofdm", fft_size=512)
    paths = trace(DEEPMIMO, layout="deepmimo-paths", variable="paths")
    wide = generate(slots=3, cell=PANEL, channel=ofdm)
    # Its subcarriers lie from the carrier up, where these subbands have their centres.
    found = generate(slots=3, cell=PANEL | {"subbands": 15, "bandwidth_mhz": 18.75}, channel=paths)
    np.testing.assert_allclose(found[:, :, 7:], wide, atol=1e-3 * abs(wide).max())
    assert wide.shape == (3, 4, 8, 32) and not wide[:, 2].any()

    truth = np.load(DEEPMIMO)
    lines = [*look(ofdm, cell=PANEL | {"snr_db": 10}).lines()][2:]
    for ue, azimuth, elevation, power_db in np.array([line.split() for line in lines], float):
        ue = int(ue)
        assert azimuth == pytest.approx(np.nanmean(truth["azimuth_deg"][ue]), abs=6)
        assert elevation == pytest.approx(90 - np.nanmean(truth["zenith_deg"][ue]), abs=3)
        assert power_db == pytest.approx(
            10 * np.log10(np.nansum(10 ** (truth["power_db"][ue] / 10))), abs=3
        )


@pytest.mark.parametrize(
    ("cell", "variable", "cause"),
    [
        ({"snr_db": 10}, "ofdm", "cell.columns: missing; DeepMIMO"),
        (PANEL, "ofdm", "channel.fft_size: missing"),
        (PANEL | {"snr_db": 10}, "paths", 'set it to "deepmimo-paths"'),
    ],
)
def test_what_a_deepmimo_file_leaves_open_is_asked_for(cell, variable, cause):
    with pytest.raises(InputError, match=cause):
        generate(slots=1, cell=cell, channel=trace(DEEPMIMO, layout="deepmimo", variable=variable))


def test_a_snapshot_is_held_and_a_ue_without_paths_gets_nothing(simulate, caplog):
    world = {
        "cell": PANEL | {"snr_db": 10},
        "ues": {},
        "channel": trace(DEEPMIMO, layout="deepmimo", variable="ofdm"),
    }
    rates = (
        simulate(world | {"policies.*.scheduler": "round-robin"}).slots.groupby("ue")["rate"].mean()
    )
    assert (rates > 0).tolist() == [True, True, False, True]
    check(world | {"slots": 1})
    assert "the run ends before a report arrives" in caplog.text


def test_sionnas_panels_are_joined_as_its_own_positions_say():
    from sionna.phy.channel.tr38901 import PanelArray

    spacing = {"panel_vertical_spacing": 1.0, "panel_horizontal_spacing": 1.0}
    array = PanelArray(2, 2, "dual", "cross", "omni", 2.1e9, num_rows=2, num_cols=2, **spacing)
    _, y, z = array.ant_pos.numpy().T
    y, z = (np.unique(axis.round(4), return_inverse=True)[1] for axis in (y, z))
    is_first = np.isin(np.arange(32), array.ant_ind_pol1.numpy())  # which is -45 degrees
    np.save("a.npy", (1 + 16 * is_first + 4 * y + z).astype(complex).reshape(1, 1, 1, 1, 32, 1, 1))
    channel = trace("a.npy", layout="sionna-a", panels=[2, 2])
    found = generate(slots=1, cell={"snr_db": 0}, channel=channel | {"mean_power": [1]})
    np.testing.assert_array_equal(found.ravel(), 1 + np.arange(32))


def test_a_panel_may_be_several_axes_or_a_permutation_and_ues_and_subcarriers_are_picked():
    rng = np.random.default_rng(0)
    h, order = 1e-5 * gaussian(rng, 6, 5, 1024, 2, 8, 2), rng.permutation(32)
    np.save("axes.npy", h.transpose(1, 0, 2, 4, 5, 3))
    np.save("mixed.npy", h.reshape(6, 5, 1024, 32)[..., order.argsort()])
    for cell, channel in [
        ({}, trace("axes.npy", axes=["ue", "slot", "subband", "column", "row", "pol"])),
        ({"columns": 8, "rows": 2}, trace("mixed.npy", permutation=order.tolist())),
    ]:
        found = generate(cell=cell | {"subbands": 16}, channel=channel | {"select": {"ue": [3, 0]}})
        np.testing.assert_allclose(
            found, h[:, [3, 0], 32::64].reshape(6, 2, 16, 32).conj(), rtol=1e-6
        )


def test_a_foreign_order_of_axes_needs_an_order_of_antennas():
    np.save("h.npy", np.ones((2, 32, 9), complex))
    with pytest.raises(InputError, match="antenna_order: missing"):
        generate(cell={"snr_db": 0}, channel=trace("h.npy", axes=["ue", "antenna", "slot"]))


def saved_as_v73(path, structs):
    """A struct array, whose fields MATLAB stores as references to reversed arrays."""
    with h5py.File(path, "w") as file:
        file.create_group("c").attrs["MATLAB_class"] = "struct"
        for field in structs[0]:
            references = file.create_dataset(f"c/{field}", (len(structs), 1), h5py.ref_dtype)
            for k, own in enumerate(structs):
                values = own[field].T
                if np.iscomplexobj(values):
                    values = np.rec.fromarrays([values.real, values.imag], names="real,imag")
                stored = file.create_dataset(f"#refs#/{field}{k}", data=values)
                stored.attrs["MATLAB_class"], references[k, 0] = "double", stored.ref


@pytest.mark.parametrize("name", ["structs.mat", "cells.mat", "structs.h5"])
def test_quadrigas_links_in_matlab_cells_or_structs_become_ues(name):
    rng = np.random.default_rng(0)
    links = [
        {"coeff": 1e-5 * gaussian(rng, 1, 8, n, 6), "delay": 1e-6 * rng.random((n, 6))}
        for n in (3, 5)
    ]
    if name == "structs.h5":
        saved_as_v73(name, links)
    else:
        structs = np.array(
            [tuple(link.values()) for link in links], [("coeff", object), ("delay", object)]
        )
        savemat(
            name, {"c": structs} if "structs" in name else {key: structs[key] for key in links[0]}
        )
    cell = {"columns": 8, "rows": 1, "polarisations": 1, "subbands": 2}
    found = generate(cell=cell, channel=trace(name, layout="quadriga-coeff"))
    for ue, link in enumerate(links):
        turns = np.exp(-2j * np.pi * link["delay"][..., None] * [-2.5e6, 2.5e6])
        true = np.einsum("aps,psf->sfa", link["coeff"][0], turns)
        np.testing.assert_allclose(found[:, ue], true.conj(), rtol=1e-4)


def test_cells_of_different_lengths_in_time_are_refused():
    cells = np.empty(2, object)
    cells[:] = [np.ones((1, 32, 1, n), complex) for n in (5, 6)]
    savemat("fr.mat", {"fr": cells})
    with pytest.raises(InputError, match="differ in the length of slot"):
        generate(cell={"snr_db": 0}, channel=trace("fr.mat", layout="quadriga-fr"))


@pytest.mark.parametrize(
    ("keys", "objection"),
    [
        ({}, None),
        ({"antenna_order": ["pol", "column", "row"]}, "do not look like neighbours"),
        ({"antenna_order": ["column", "pol", "row"]}, "do not look like neighbours"),
        ({"antenna_order": ["row", "column", "pol"]}, "as if the two were swapped"),
        ({"reverse": ["row"]}, "above the horizon"),
    ],
)
def test_check_objects_to_a_wrong_order_of_quadrigas_antennas(reference, keys, objection):
    right = {"axes": ["ue", "antenna", "slot"], "antenna_order": ["column", "row", "pol"]}
    found = [*look(trace(reference / "traces/quadriga_uma.mat", **right | keys)).objections()]
    assert [objection in text for text in found] == [True] * bool(objection)


def test_check_shows_a_trace_and_fails_where_it_contradicts_the_speed():
    np.save(
        "h.npy", twin.channel.generate(slots=50, cell={"snr_db": 0}, ues={"speed_kmh": 1}).conj()
    )
    Path("s.toml").write_text('cell.snr_db = 0\n[channel]\nmodel = "trace"\npath = "h.npy"\n')
    fine, fast = cli("check", "s.toml"), cli("check", "s.toml", "--set", "ues.speed_kmh=60")
    assert fine.returncode == 0 and "slots 1.00" in fine.stdout and "elevation" in fine.stdout
    assert fast.returncode == 2 and "where 60 km/h and 5 ms give about" in fast.stderr
