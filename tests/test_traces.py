import json

import h5py
import numpy as np
import pytest
from scipy.io import loadmat, savemat

import twin
from tests.conftest import SMALL, trace
from tests.textbook import gaussian
from twin import InputError
from twin.channel import generate


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array


def save_matlab73(path, array):
    with h5py.File(path, "w", userblock_size=512) as file:
        pairs = np.rec.fromarrays([array.T.real, array.T.imag], names="real,imag")
        file.create_dataset("H", data=pairs, compression="gzip").attrs["MATLAB_class"] = b"single"
    with open(path, "r+b") as file:  # noqa: PTH123
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def antennas(H, order, flipped=()):
    """H of (slot, ue, antenna) as another tool numbers a panel of 2 x 4 columns x 4 rows."""
    panel = np.flip(H.reshape(*H.shape[:2], 2, 4, 4), [2 + "pcr".index(axis) for axis in flipped])
    return np.einsum(f"supcr->su{order}", panel).reshape(H.shape)


def in_paths(H):
    return np.stack([0.25 * H, 2 * H, -1.25 * H])


def quadriga(H):
    return antennas(H, "crp").transpose(2, 0, 1)


def sionna(H):
    return antennas(H, "pcr", "pr").transpose(1, 2, 0)[None, :, None, None]


SAVERS = {
    "npy": ("a.npy", np.save, {}),
    "npy in Fortran order": ("a.npy", lambda p, H: np.save(p, np.asfortranarray(H, ">c16")), {}),
    "npy of h": ("a.npy", lambda p, H: np.save(p, H.conj()), {"convention": "hHx"}),
    "npy with a subband axis": ("a.npy", lambda p, H: np.save(p, H[:, :, None]), {}),
    "npy with a complex axis": (
        "a.npy",
        lambda p, H: np.save(p, np.stack([H.real, H.imag], 1)),
        {"axes": ["slot", "complex", "ue", "antenna"]},
    ),
    "npz": ("a.npz", lambda p, H: np.savez(p, speed=np.ones((3, 3)), H=H), {}),
    "compressed npz": (
        "a.npz",
        lambda p, H: np.savez_compressed(p, H=H, G=2j * H.conj()),
        {"variable": "H"},
    ),
    "npz of two parts": ("a.npz", lambda p, H: np.savez(p, H_real=H.real, H_imag=H.imag), {}),
    "mat v5": (
        "a.MAT",
        lambda p, H: savemat(p, {"H": H, "fc": 2.1, "note": "text"}, appendmat=False),
        {},
    ),
    "mat v7 struct": ("a.mat", lambda p, H: savemat(p, {"out": {"H": H}}, do_compression=True), {}),
    "mat of two parts": (
        "a.mat",
        lambda p, H: savemat(p, {"I": H.real, "Q": H.imag}),
        {"variable": "I", "imag_variable": "Q"},
    ),
    "mat v7.3": ("a.mat", save_matlab73, {}),
    "hdf5": (
        "a.h5",
        lambda p, H: save_hdf5(p, **{"drop/H": H.transpose(1, 2, 0)}),
        {"axes": ["ue", "antenna", "slot"], "antenna_order": ["pol", "column", "row"]},
    ),
    "quadriga-fr": (
        "a.mat",
        lambda p, H: savemat(p, {"fr": quadriga(H)[None, :, None]}),
        {"layout": "quadriga-fr"},
    ),
    "quadriga-coeff": (
        "a.mat",
        lambda p, H: save_matlab73(p, in_paths(quadriga(H)).swapaxes(0, 1)[None]),
        {"layout": "QuaDRiGa-coeff"},
    ),
    "sionna-a": (
        "a.npy",
        lambda p, H: np.save(p, np.moveaxis(in_paths(sionna(H)), 0, 5)),
        {"layout": "sionna-a"},
    ),
    "sionna-h_f": (
        "a.npy",
        lambda p, H: np.save(p, np.concatenate([0 * sionna(H), sionna(H)])[..., None]),
        {"layout": "sionna-h_f", "select": {"batch": 1}},
    ),
}


@pytest.fixture
def H():
    return gaussian(np.random.default_rng(0), 60, 4, 32).astype(np.complex64)


@pytest.mark.parametrize("form", SAVERS)
def test_every_format_and_layout_gives_the_same_rates(form, H, simulate):
    name, save, settings = SAVERS[form]
    np.save("plain.npy", H)
    save(name, H)
    read = generate(
        cell={"snr_db": 10}, block_slots=17, **trace(name, mean_power=[1] * 4, **settings)
    )
    np.testing.assert_allclose(read[:, :, 0], H.conj(), atol=1e-6)
    rates = [simulate(each).slots["rate"] for each in (trace("plain.npy"), trace(name, **settings))]
    np.testing.assert_allclose(*rates, atol=1e-3)


@pytest.mark.parametrize("form", SAVERS)
def test_a_ray_at_30_degrees_picks_that_beam(form):
    name, save, settings = SAVERS[form]
    ray = np.exp(1j * np.pi * np.indices((2, 4, 4))[1].ravel() * np.sin(np.radians(30)))
    save(name, np.tile(ray, (60, 4, 1)))
    assert (twin.dataset(SMALL, overrides=trace(name, **settings))["type1_pmi"]["i11"] == 12).all()


@pytest.mark.parametrize("scale", [1e-6, 1e-25, 1e20])
def test_scaling_a_trace_changes_nothing_under_snr_db(H, simulate, scale):
    np.save("a.npy", H)
    np.save("b.npy", H * scale)
    plain, scaled = simulate(trace("a.npy")), simulate(trace("b.npy"))
    np.testing.assert_allclose(plain.slots["rate"], scaled.slots["rate"], atol=1e-3)
    recorded = scaled.manifest.points[0].mean_power
    np.testing.assert_allclose(
        recorded, np.mean(abs(H) ** 2, axis=(0, 2), dtype=float) * scale**2, rtol=1e-5
    )


def test_a_gap_between_ues_survives_a_link_budget(H, simulate):
    np.save("a.npy", H[:, :1] * np.array([1e-6, 1e-6 / 10**0.5])[:, None])
    alone = {"preset": "oracle", "scheduler": {"kind": "round-robin", "max_ues": 1}}
    slots = simulate(
        trace("a.npy") | {"cell.snr_db": None, "ues.count": 2, "policies": {"a": alone}}
    ).slots.query("scheduled")
    full_gain_db = 10 * np.log10(np.sum(abs(H[:, 0]) ** 2, axis=1))
    np.testing.assert_allclose(slots["sinr_db"] - full_gain_db, np.tile([21, 11], 30), atol=1e-2)


@pytest.mark.parametrize("subbands", [1, 3])
def test_an_exported_channel_reads_back_with_default_settings(subbands, tmp_path):
    scenario = {"slots": 50, "ues": {"count": 3}, "cell": {"subbands": subbands}}
    twin.export_channel(scenario, "h.npy", {"seed": 4})
    assert np.load("h.npy").shape == ((50, 3, 32) if subbands == 1 else (50, 3, 3, 32))
    np.testing.assert_array_equal(generate(**trace("h.npy")), generate(4, **scenario))
    assert json.loads((tmp_path / "h.json").read_text())["scenario"]["seed"] == 4
    with pytest.raises(InputError, match="exists"):
        twin.export_channel(scenario, "h.npy")


def with_nan(H):
    H[41, 2, 5] = np.nan
    return H


@pytest.mark.parametrize(
    ("save", "overrides", "cause"),
    [
        (lambda H: None, {}, r"channel\.path.*No such file"),
        (lambda H: np.savez("a", H=with_nan(H)), {}, r"channel\.path.*NaN.*slot 41, UE 2"),
        (lambda H: np.savez("a", H=H[:59]), {}, "slots: .* needs 60 .* only 59"),
        (lambda H: np.savez("a", H=H[:, :3]), {}, r"ues\.count: is 4.* 3 UEs"),
        (lambda H: np.savez("a", H=H[..., :16]), {}, r"channel\.axes.*antenna 16.*32 antennas"),
        (lambda H: np.savez("a", H=H[0]), {}, r"channel\.axes: H has 2 axes"),
        (lambda H: np.savez("a", H=H.swapaxes(0, 1)), {}, "more UEs than slots"),
        (
            lambda H: np.savez("a", H=H, G=H),
            {},
            r"channel\.variable.*H: complex \(60, 4, 32\); G: complex",
        ),
        (lambda H: np.savez("a", H=H), {"channel.variable": "G"}, "no array 'G'"),
        (lambda H: np.savez("a", H=abs(H)), {}, r"channel\.imag_variable"),
        (lambda H: np.savez("a", H=0 * H), {}, "every UE .* zero throughout"),
        (lambda H: np.savez("a", H=np.array([{}])), {}, "no numeric array"),
        (lambda H: np.savez("a", H=H), {"cell.snr_db": None}, r"cell\.snr_db: .*no path loss"),
        (
            lambda H: np.savez("a", H=[H, H, H]),
            {"channel.axes": ["rx", "slot", "ue", "antenna"]},
            r"select\.rx = 0",
        ),
        (
            lambda H: np.savez("a", H=H),
            {"events": [{"kind": "speed", "slot": 1, "speed_kmh": 3}]},
            "built-in",
        ),
    ],
)
def test_an_unusable_trace_is_refused_with_the_key_and_cause(H, save, overrides, cause):
    save(H)
    with pytest.raises(InputError, match=cause):
        twin.check(SMALL, trace("a.npz") | overrides)


@pytest.mark.parametrize(
    "form", ["npy", "npz", "compressed npz", "mat v5", "mat v7 struct", "mat v7.3", "hdf5"]
)
@pytest.mark.parametrize("kept", [0, 0.001, 0.01, 0.5, 0.98])
def test_a_truncated_file_is_refused(H, tmp_path, form, kept):
    name, save, settings = SAVERS[form]
    save(name, H)
    data = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[: int(kept * len(data))])
    with pytest.raises(InputError, match=r"channel\."):
        twin.check(SMALL, trace(name, **settings))


def test_quadrigas_own_files_load_with_its_layouts(reference):
    path, cell = reference / "traces/quadriga_raw_axes.mat", {"columns": 8, "rows": 2}
    raw = loadmat(path)
    response = generate(cell=cell, **trace(path, layout="quadriga-fr"))
    summed = generate(cell=cell, **trace(path, layout="quadriga-coeff"))
    assert (response.shape, summed.shape) == ((100, 1, 4, 32), (20, 1, 1, 32))
    pol, column, row = 1, 5, 0
    ours, theirs = 16 * pol + 2 * column + row, 4 * column + 2 * row + pol
    np.testing.assert_allclose(response[:, 0, :, ours], raw["fr"][0, theirs].T.conj(), rtol=1e-6)
    np.testing.assert_allclose(
        summed[:, 0, 0, ours], raw["coeff"][0, theirs].sum(axis=0).conj(), rtol=1e-4
    )


def test_a_quadriga_los_ue_is_reported_where_it_stands(reference):
    path = reference / "traces/quadriga_uma.mat"
    settings = trace(path, axes=["ue", "antenna", "slot"], antenna_order=["column", "row", "pol"])
    data = twin.dataset({"cell": {"snr_db": 30}, "ues": {"count": 2}, "slots": 9900} | settings)
    x, y = loadmat(path)["position"][:2, :, :99].transpose(1, 2, 0)
    beams = (data["type1_pmi"]["i11"].reshape(9900, 2)[::100] + 8) % 16 - 8
    assert np.median(abs(beams + 8 * y / np.sqrt(x**2 + y**2 + 23.5**2))) < 0.5


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_reads_the_same_in_pieces_of_any_size(name, monkeypatch):
    file, save, settings = SAVERS[name]
    save(file, gaussian(np.random.default_rng(0), 50, 3, 32).astype(np.complex64))
    world = {"cell": {"snr_db": 10}, **trace(file, first_slot=3, **settings)}
    whole = generate(**world)
    monkeypatch.setattr("twin.channel.traces.formats._MOST_MAPPED", 600)
    monkeypatch.setattr("twin.channel.traces.reader._MOST_AT_ONCE", 1100)
    np.testing.assert_array_equal(generate(block_slots=7, **world), whole)
