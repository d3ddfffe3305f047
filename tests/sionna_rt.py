"""Sionna RT as its own users call it, with its own arrays and antenna patterns."""

import numpy as np

SOLVER = {"samples_per_src": 200_000, "refraction": False, "diffraction": True}


def scene(name, source_m, bearing_deg=0.0, rx_polarisation="V"):
    from sionna import rt

    found = rt.load_scene(getattr(rt.scene, name))
    found.frequency = 2.1e9
    found.tx_array = rt.PlanarArray(num_rows=4, num_cols=4, pattern="tr38901", polarization="cross")
    found.rx_array = rt.PlanarArray(
        num_rows=1, num_cols=1, pattern="iso", polarization=rx_polarisation
    )
    found.add(rt.Transmitter("tx", source_m, orientation=[float(np.radians(bearing_deg)), 0, 0]))
    return found


def paths(own, points_m, height_m=1.5):
    from sionna import rt

    for name in list(own.receivers):
        own.remove(name)
    for number, point in enumerate(np.asarray(points_m).tolist()):
        own.add(rt.Receiver(f"rx{number}", [point.real, point.imag, height_m]))
    return rt.PathSolver(deterministic=True)(own, **SOLVER)


def channel(own, points_m, offsets_hz=(0.0,), height_m=1.5):
    """h as (ue, subband, antenna), or with rx third."""
    found = paths(own, points_m, height_m).cfr(
        list(offsets_hz), normalize_delays=False, out_type="numpy"
    )
    by_element = (
        found[:, :, 0, :, 0].transpose(0, 3, 1, 2).reshape(len(found), len(offsets_hz), -1, 2, 4, 4)
    )
    h = by_element[..., ::-1, :, ::-1].conj().reshape(*by_element.shape[:3], 32)
    return h[:, :, 0] if h.shape[2] == 1 else h
