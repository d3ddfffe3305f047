"""The calls of Sionna RT. They run in a process of their own, since a wrong LLVM kills it."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from twin.arrays import Real
from twin.errors import InputError

Arrays = dict[str, np.ndarray]
_THICKNESS_M, _SKY_M = 0.1, 10_000.0


@dataclass(frozen=True)
class Setting:
    """A scene at one frequency."""

    path: str
    carrier_ghz: float
    materials: tuple[tuple[str, str], ...]


def paths(setting: Setting, solver: dict[str, Any], source_m: Real, targets_m: Real) -> Arrays:
    """From one xyz to (target, xyz): each (target, path)'s delay and angles, and its `gains` as
    (receiver's theta and phi, source's theta and phi, target, path), zero for none."""
    from sionna import rt

    scene = _scene(setting)
    for name in [*scene.transmitters, *scene.receivers]:
        scene.remove(name)
    scene.tx_array = scene.rx_array = rt.PlanarArray(
        num_rows=1, num_cols=1, pattern="iso", polarization="VH"
    )
    scene.add(rt.Transmitter("twin-source", source_m.tolist()))
    for number, target_m in enumerate(targets_m.tolist()):
        scene.add(rt.Receiver(f"twin-target-{number}", target_m))
    found = rt.PathSolver(deterministic=True)(scene, **solver)
    shape = len(targets_m), found.tau.shape[-1]
    real, imag = (np.array(part).reshape(shape[0], 2, 2, shape[1]) for part in found.a)
    names = {"delay_s": "tau", "aod": "phi_t", "aoa": "phi_r", "zod": "theta_t", "zoa": "theta_r"}
    arrays = {key: np.array(getattr(found, name)).reshape(shape) for key, name in names.items()}
    valid = np.array(found.valid).reshape(shape)
    return arrays | {"gains": (real + 1j * imag).transpose(1, 2, 0, 3) * valid}


def heights(setting: Setting, points_m: Real) -> Arrays:
    """The z of the highest surface at each (point, xy), or 0."""
    scene = _scene(setting)
    import mitsuba as mi

    above = mi.Point3f(*points_m.T.astype(np.float32), _SKY_M)
    hit = scene.mi_scene.ray_intersect(mi.Ray3f(above, mi.Vector3f(0, 0, -1)))
    return {"z_m": np.nan_to_num(_SKY_M - np.array(hit.t), neginf=0)}


@lru_cache(maxsize=1)
def _scene(setting: Setting) -> Any:
    from sionna import rt

    try:
        scene = rt.load_scene(setting.path)
        for old, new in setting.materials:
            if old not in scene.radio_materials:
                raise ValueError(f"it has no material {old!r}, only {[*scene.radio_materials]}")
            material = rt.ITURadioMaterial(f"twin-for-{old}", new, _THICKNESS_M)
            for each in scene.objects.values():
                if each.radio_material.name == old:
                    each.radio_material = material
            scene.remove(old)
        scene.frequency = setting.carrier_ghz * 1e9
    except (RuntimeError, ValueError) as error:
        raise InputError(f"channel.scene: Sionna RT cannot use {setting.path}: {error}") from None
    return scene
