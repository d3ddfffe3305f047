"""The statistics by which the channel is compared with Sionna and with 3GPP's calibration."""

from dataclasses import replace
from functools import partial

import numpy as np

from twin.channel import Playback, Site, Terminal, World
from twin.channel.environments import ENVIRONMENTS
from twin.channel.neighbours import Interference
from twin.channel.rays import element_amplitude
from twin.streams import stream
from twin.world.cell import Panel

RANGES_M = {"uma": (35, 250), "umi": (10, 100), "rma": (35, 1000)}
SITE_DISTANCE_M = {"uma": 500, "umi": 200}
LATE_SLOT = 120_000  # of 1 ms: after 1 km
SPREADS = ["ds_ns", "asd_deg", "asa_deg", "zsd_deg", "zsa_deg"]


def sionna_cases(reference):
    """Each case of sionna_tr38901.json: its name, our channel settings and its percentiles."""
    for version, cases in reference["system_level"].items():
        for name, case in cases.items():
            model, los, _ = name.lower().split("_")
            release = int(version[:2])
            yield (
                f"{model}-{los}-r{release}",
                {"model": model, "los": los, "release": release},
                case,
            )
    for name, case in reference["cdl"].items():
        model = name.lower().split("_")[0]
        yield model, {"model": model}, case


def shares(rays):
    return rays.power / rays.power.sum(axis=1, keepdims=True, dtype=float)


def delay_spread_ns(rays):
    share = shares(rays)
    mean = (share * rays.delay_s).sum(axis=1, keepdims=True)
    return 1e9 * np.sqrt((share * (rays.delay_s - mean) ** 2).sum(axis=1))


def spreads(rays):
    """The RMS delay spread, and the angle spreads of TR 38.901 Annex A.1, at each point."""
    share, result = shares(rays), {"ds_ns": delay_spread_ns(rays)}
    for name, angle in zip(SPREADS[1:], folded_angles(rays), strict=True):
        length = np.abs((share * np.exp(1j * angle.astype(float))).sum(axis=1))
        result[name] = np.degrees(np.sqrt(-2 * np.log(np.minimum(length, 1))))
    return result


def folded_angles(rays):
    return rays.aod, rays.aoa, np.arccos(np.cos(rays.zod)), np.arccos(np.cos(rays.zoa))


def window_statistics(h):
    """Eigenvalue shares and autocorrelations of one link's (1 ms sample, antenna) channel."""
    values = np.linalg.eigvalsh(h.T @ h.conj())[::-1].cumsum()
    result = {f"eig_top{k}": values[k - 1] / values[-1] for k in (1, 2, 4, 8)}
    for lag in 1, 2, 5, 10:
        early, late = h[:-lag], h[lag:]
        norms = np.linalg.norm(early) * np.linalg.norm(late)
        result[f"autocorr_{lag}ms"] = abs(np.vdot(early, late)) / norms
    return result


def started(channel, seed, ues, slots):
    nearest, farthest = RANGES_M.get(channel["model"], (35, 250))
    settings = {
        "slots": slots,
        "slot_ms": 1,
        "cell": {"snr_db": 10},
        "ues": {"count": ues, "min_distance_m": nearest, "max_distance_m": farthest},
        "channel": channel,
    }
    return Playback(World.parse(settings).fitted(), partial(stream, seed)).model


def moving_medians(channel, first_slot, window_links, spread_links):
    """Medians over UEs at 30 km/h, for the second from `first_slot` of a run with 1 ms slots."""
    slots = np.arange(first_slot, first_slot + 1000)
    windows = [
        window_statistics(link[:, 0])
        for seed in range(window_links // 4)
        for link in started(channel, seed, 4, slots[-1] + 1).respond(slots).swapaxes(0, 1)
    ]
    medians = {key: np.median([window[key] for window in windows]) for key in windows[0]}
    if "los" in channel:
        xy = started(channel, 0, 500, slots[-1] + 1).positions(slots[:1])[0]
        sites = (
            Site(**channel, streams=partial(stream, seed)) for seed in range(spread_links // 10)
        )
        drawn = [
            spreads(site.rays(np.roll(xy, 10 * k, axis=0)[:10])) for k, site in enumerate(sites)
        ]
        medians |= {key: np.median([each[key] for each in drawn]) for key in SPREADS}
    return medians


def errors_from_sionna(channel, case, first_slot):
    """Our medians less Sionna's: relative for the spreads, and absolute for the rest."""
    closest_call = (channel["model"], channel.get("los")) == ("umi", "nlos")
    medians = moving_medians(channel, first_slot, 3000 if closest_call else 800, 4000)
    return {
        key: value / case["from_rays"][key][3] - 1
        if key in SPREADS
        else value - case["window_1s"][key][3]
        for key, value in medians.items()
    }


def indoor_gains_db(model, links=8000):
    """Our path gains and Sionna's at 2.1 GHz, on ground floors at the cell's greatest distance."""
    import sionna.phy
    import torch
    from sionna.phy.channel.tr38901 import PanelArray, UMa, UMi

    distance_m, turns = RANGES_M[model][1], np.linspace(0, 2 * np.pi, 10, endpoint=False)
    ring = distance_m * np.stack([np.cos(turns), np.sin(turns)], axis=1)
    sites = (Site(model, streams=partial(stream, seed)) for seed in range(links // len(ring)))
    ours = np.concatenate([site.mean_path(ring, Terminal(indoor=True))[0] for site in sites])

    sionna.phy.config.seed = 1
    antenna, zero = PanelArray(1, 1, "single", "V", "omni", 2.1e9), torch.zeros(links, 1, 3)
    theirs = {"uma": UMa, "umi": UMi}[model](2.1e9, "low", antenna, antenna, "downlink")
    ue, bs = torch.tensor([[distance_m, 0, 1.5], [0, 0, ENVIRONMENTS[model].height_m]])
    theirs.set_topology(zero + ue, zero + bs, zero, zero, zero, torch.ones(links, 1, dtype=bool))
    gains_db = 10 * torch.log10(theirs._lsp.sf) - theirs._lsp_sampler.sample_pathloss()
    return 10 * np.log10(ours), gains_db.numpy().ravel()


def hexagonal_sites(distance_m):
    """The 19 sites as x + jy, and the 7 shifts that wrap the layout around."""
    sixths = np.exp(1j * np.pi / 3 * np.arange(6))
    rings = np.concatenate([[0], sixths, 2 * sixths, sixths * (1 + sixths[1])])
    shifts = np.concatenate([[0], sixths * (3 + 2 * sixths[1])])
    return rings * distance_m * np.exp(1j * np.pi / 6), shifts * distance_m * np.exp(1j * np.pi / 6)


def column_gain(zenith_cosine, elements):
    """The gain of a half-wavelength column that is steered to a zenith angle of 102 degrees."""
    phase = np.pi * (zenith_cosine - np.cos(np.radians(102)))
    return np.abs(np.exp(1j * phase[..., None] * np.arange(elements)).sum(axis=-1)) ** 2 / elements


def smallest_spread_deg(angle, share):
    """The circular angle spread of TR 25.996 Annex A: the least over all rotations."""
    best = np.inf
    for shift in np.linspace(0, 2 * np.pi, 36, endpoint=False):
        turned = (angle + shift) % (2 * np.pi)
        centred = (turned - (share * turned).sum(axis=1, keepdims=True) + np.pi) % (
            2 * np.pi
        ) - np.pi
        best = np.minimum(best, (share * centred**2).sum(axis=1))
    return np.degrees(np.sqrt(best))


class Site2016(Site):
    """With the values of TR 38.900 V14.0.0, which the companies used, where they differ."""

    def table(self, los, terminal):
        table = super().table(los, terminal)
        return replace(table, cluster_spreads_deg=[5, 20, 6]) if terminal.indoor else table

    def indoor_depths_m(self, xy_m, terminal):
        return super().indoor_depths_m(xy_m, terminal)[:1]

    def path_loss_db(self, xy_m, los, terminal):
        loss_db = super().path_loss_db(xy_m, los, terminal)
        if los and self.model == "uma":  # 32.4 + 20 log d, for today's 28 + 22 log d
            loss_db += 4.4 - 2 * np.log10(np.hypot(np.hypot(*xy_m.T), 25 - terminal.height_m))
        return loss_db


def nineteen_site_drop(model, seed, ues, site_class):
    """One static drop at 6 GHz: each UE's coupling gains, and its serving link's spreads."""
    rng, (centres, shifts) = stream(seed, "drop"), hexagonal_sites(SITE_DISTANCE_M[model])
    reach = 3 * SITE_DISTANCE_M[model]
    points = rng.uniform(-reach, reach, (ues * 4, 2)) @ [1, 1j]
    gaps = np.abs(points[:, None, None] - centres[:, None] - shifts)
    at_home = gaps.min(axis=1).argmin(axis=1) == 0
    points = points[at_home & (gaps.min(axis=(1, 2)) >= RANGES_M[model][0])][:ues]
    terminals = [Terminal.draw(model, 0.8, 0.5, rng) for _ in points]
    sites = [site_class(model, 6.0, number=n, streams=partial(stream, seed)) for n in range(19)]
    results = []
    for terminal in sorted(set(terminals), key=repr):
        own = points[[other == terminal for other in terminals]]
        links = []
        for site, centre in zip(sites, centres, strict=True):
            images = own[:, None] - centre - shifts
            seen = images[np.arange(len(own)), np.abs(images).argmin(axis=1)]
            links.append(_link_statistics(site, np.stack([seen.real, seen.imag], -1), terminal))
        table = {key: np.stack([link[key] for link in links]) for key in links[0]}
        serving = table["coupling_gain"].argmax(axis=0), np.arange(len(own))
        result = {key: values[serving] for key, values in table.items() if key != "rays"}
        result["large_scale_gain"] = table["large_scale_gain"].max(axis=0)
        chosen = np.stack(
            [np.pad(r, ((0, 0), (0, 700 - r.shape[1]))) for r in table["rays"][serving]], 1
        )
        share = chosen[0] / chosen[0].sum(axis=1, keepdims=True)
        for name, angle in zip(["asd", "asa", "zsd", "zsa"], chosen[1:], strict=True):
            result[name] = smallest_spread_deg(angle, share)
        results.append(result)
    return {key: np.concatenate([result[key] for result in results]) for key in results[0]}


def _link_statistics(site, xy, terminal):
    rays, (path, (aod, _, zod, _)) = site.rays(xy, terminal), site.mean_path(xy, terminal)
    vertical = column_gain(np.cos(rays.zod), 4)
    along_los, port = [], []
    for bearing in 30, 150, 270:
        azimuth = aod - np.radians(bearing)
        element = element_amplitude(
            np.sin(zod) * np.cos(azimuth), np.sin(zod) * np.sin(azimuth), np.cos(zod)
        )
        along_los.append(path * element**2 * column_gain(np.cos(zod), 10))
        # Over both slants, the vertical antenna gets what a 0/90 degree pair gets of one slant.
        gains, (y, _) = rays.through(Panel(), bearing)
        across = (2 * np.cos(np.pi * y / 2) * np.cos(np.pi * y)) ** 2
        port.append(((np.abs(gains) ** 2).mean(axis=0) * vertical * across).sum(axis=1))
    packed = np.empty(len(xy), object)
    packed[:] = list(np.stack([rays.power, *folded_angles(rays)], axis=1))
    return {
        "large_scale_gain": 10 * np.log10(np.max(along_los, axis=0)),
        "coupling_gain": 10 * np.log10(np.max(port, axis=0)),
        "ds": delay_spread_ns(rays),
        "rays": packed,
    }


def calibration_samples(model, drops, ues, site_class=Site):
    results = [nineteen_site_drop(model, seed, ues, site_class) for seed in range(drops)]
    return {key: np.concatenate([result[key] for result in results]) for key in results[0]}


def calibration_bands(folder):
    """For each (model, metric), a table of percentile, mean, min and max."""
    import pandas as pd

    large = pd.read_csv(folder / "large_scale_r1-165974.csv").query("metric != 'sir'")
    full = pd.read_csv(folder / "full_r1-165975_config1.csv").query("metric != 'sir'")
    both = pd.concat([large.replace("coupling_gain", "large_scale_gain"), full])
    return {
        (model.lower(), metric): rows
        for (model, metric), rows in both.groupby(["scenario", "metric"])
    }


def covariance_similarity(h, window, lags):
    """How alike (ue, slot, antenna) covariances over `window` slots are, `lags` windows apart."""
    pieces = h[:, : h.shape[1] // window * window].reshape(len(h), -1, window, h.shape[-1])
    covariance = (pieces.swapaxes(-1, -2) @ pieces.conj()).reshape(*pieces.shape[:2], -1)
    covariance = covariance.astype(complex)
    covariance /= np.linalg.norm(covariance, axis=-1, keepdims=True)
    return np.array(
        [(covariance[:, lag:] * covariance[:, :-lag].conj()).sum(-1).real.mean() for lag in lags]
    )


def full_load_sinr_db(model, drops):
    """Long-term SINRs among fully loaded neighbours, in the large-scale calibration's set-up."""
    cell = {
        "carrier_ghz": 6,
        "columns": 1,
        "rows": 10,
        "polarisations": 1,
        "tilt_deg": 12,
        "bandwidth_mhz": 20,
    }
    cell["tx_power_dbm"] = {"uma": 49, "umi": 44}[model]
    reach_m = SITE_DISTANCE_M[model] * (3**0.5 / 2 / np.pi) ** 0.5  # a disc of a site's area
    ues = {
        "count": 300,
        "speed_kmh": 0,
        "indoor_fraction": 0.8,
        "min_distance_m": RANGES_M[model][0],
        "max_distance_m": reach_m,
    }
    world = World.parse(
        {"slots": 30, "cell": cell, "ues": ues, "channel": model, "neighbours": {"load": 1}}
    ).fitted()
    sinrs = []
    for seed in range(drops):
        streams, slots = partial(stream, seed), np.arange(30)
        neighbours = Interference(world, world.neighbours, Playback(world, streams).model, streams)
        boost, interference = neighbours.advance(slots)
        signal = boost[0] * neighbours.gains(slots[:1])[0, :, 0]
        sinrs.append(signal / (interference.mean(axis=0) + world.cell.noise_power))
    return 10 * np.log10(np.concatenate(sinrs))


def mimo_channels(model, links):
    """Our (link, 4, 32) channels and Sionna's. In UMa they are NLOS, at the same places."""
    import sionna.phy
    import torch
    from sionna.phy.channel.tr38901 import CDL, PanelArray, UMa

    sionna.phy.config.seed = 1
    panel = PanelArray(4, 4, "dual", "cross", "38.901", 2.1e9)
    handset = PanelArray(1, 2, "dual", "VH", "omni", 2.1e9)
    ues, channel = {"count": 20, "antennas": 4}, {"model": model, "los": "nlos"}
    ues |= {} if model == "uma" else {"bearing_deg": 180}
    world = World.parse(
        {"slots": 1, "cell": {"snr_db": 0}, "ues": ues, "channel": channel}
    ).fitted()
    drops = [Playback(world, partial(stream, seed)).model for seed in range(links // 20)]
    ours = np.concatenate([drop.respond(np.arange(1))[0, :, 0].conj() for drop in drops])
    if model == "uma":
        xy = np.concatenate([drop.positions(np.arange(1))[0] for drop in drops])
        places = torch.tensor(np.column_stack([xy, np.full(links, 1.5)]), dtype=torch.float32)
        zero, theirs = (
            torch.zeros(links, 1, 3),
            UMa(2.1e9, "low", handset, panel, "downlink", spec_version="16.1"),
        )
        facing = torch.rand(links, 1, 3, generator=torch.Generator().manual_seed(1))
        facing *= torch.tensor([2 * np.pi, 0, 0])
        site, outdoors = zero + torch.tensor([0, 0, 25]), torch.zeros(links, 1, dtype=bool)
        theirs.set_topology(places[:, None], site, facing, zero, zero, outdoors, False)
        paths, _ = theirs(1, 1.0)
    else:
        paths, _ = CDL(model[-1].upper(), 300e-9, 2.1e9, handset, panel, "downlink")(links, 1, 1.0)
    return ours, paths.sum(dim=-2).numpy().reshape(links, 4, 32)


def mode_statistics(h):
    """The mean shares of the four eigenmodes, and the mean size of the correlation between a UE's
    two columns and between its two polarisations."""
    gram = h.astype(complex) @ h.conj().mT
    values, sizes = np.linalg.eigvalsh(gram)[:, ::-1], np.sqrt(np.einsum("lrr->lr", gram).real)
    alike = (abs(gram) / sizes[:, None] / sizes[..., None]).mean(axis=0)
    shares = (values / values.sum(axis=1, keepdims=True)).mean(axis=0)
    return [*shares, (alike[0, 1] + alike[2, 3]) / 2, (alike[0, 2] + alike[1, 3]) / 2]
