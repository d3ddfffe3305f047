"""The TR 38.901 link generator: the rays from one site to any position."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from twin.arrays import Real, from_db, smooth_step
from twin.channel.clusters import LargeScale, cluster_rays
from twin.channel.environments import ENVIRONMENTS, Parameters, parameters, wall_loss_db
from twin.channel.fields import GaussianFields, Tilings
from twin.channel.rays import Rays
from twin.streams import Streams, stream
from twin.world.network import folded

RAY_IDS = 1024
"""Every ray's id is below this."""
_SPREAD_LIMITS_DEG = np.array([104, 104, 52, 52])[:, None]
# LOS gives way to NLOS over this range of its unit Gaussian field: a few metres.
_LOS_BLEND = 0.2
_FIXED_WALL_DB = 20.0
_INDOORS_DB_PER_M = 0.5


@dataclass(frozen=True)
class Terminal:
    """What, beside its position, shapes a UE's channel."""

    indoor: bool = False
    floor: int = 0
    high_loss: bool | None = None
    """Its kind of building in Table 7.4.3-2. None: Table 7.4.3-3 if that applies, else low-loss."""
    own_height_m: float | None = None
    """None: 1.5 m above its floor."""
    car_loss_db: float = 0.0

    @property
    def height_m(self) -> float:
        return self.own_height_m or 1.5 + 3 * self.floor

    @staticmethod
    def draw(
        model: str,
        indoor_fraction: float,
        high_loss_fraction: float | None,
        rng: np.random.Generator,
    ) -> Terminal:
        """A UE outdoors, or on any floor of a building of 4 to 8 floors (RMa: the ground floor)."""
        if rng.random() >= indoor_fraction:
            return Terminal()
        if not ENVIRONMENTS[model].tall_buildings:
            return Terminal(indoor=True)
        floor = int(rng.integers(rng.integers(4, 9)))
        if high_loss_fraction is None:
            return Terminal(True, floor)
        return Terminal(True, floor, bool(rng.random() < high_loss_fraction))


_OUTDOORS = Terminal()


@dataclass
class Site:
    """A base station's surroundings. Everything about a link is a function of the UE's position.

    Sites that share `streams` and differ in `number` have independent links and the same
    buildings. The sectors of a site share its rays: see `Rays.through` for their bearings.
    """

    model: str = "uma"
    carrier_ghz: float = 2.1
    release: int = 16
    los: str = "auto"
    position_m: tuple[float, float] = (0, 0)
    height_m: float | None = None
    number: int = 0
    streams: Streams = field(default=partial(stream, 1))
    repeat_m: complex | None = None
    """In a grid that wraps around, the step to its copies. A UE sees the nearest."""

    def __post_init__(self) -> None:
        self._environment = ENVIRONMENTS[self.model]
        self._height_m = self.height_m or self._environment.height_m
        self._fields: dict[tuple[int | str, ...], GaussianFields] = {}
        self._tilings: dict[tuple[bool, int, bool], Tilings] = {}

    def table(self, los: bool, terminal: Terminal = _OUTDOORS) -> Parameters:
        """The parameters of a propagation state."""
        state = "indoor" if terminal.indoor else "los" if los else "nlos"
        return parameters(self.model, state, self.release, self.carrier_ghz)

    def cluster_distance_m(self, terminal: Terminal) -> float:
        """The distance over which the clusters change."""
        return self.table(False, terminal).cluster_distance_m

    def los_share(self, xy_m: Real, terminal: Terminal = _OUTDOORS) -> Real:
        """At each (point, xy), 1 in LOS and 0 in NLOS, with a smooth change between them."""
        if self.los != "auto":
            return np.full(len(xy_m), float(self.los == "los"))
        outdoors_m = self._distance_m(xy_m) - self._indoors(xy_m, terminal)[0]
        probability = self._environment.los_probability(outdoors_m, terminal.height_m)
        draw = self._link_draws(xy_m, terminal)[0]
        return smooth_step(0.5 + (ndtri(probability) - draw) / _LOS_BLEND)

    def path_loss_db(self, xy_m: Real, los: bool, terminal: Terminal = _OUTDOORS) -> Real:
        """The basic path loss at each (point, xy), without shadowing or walls."""
        geometry = self._distance_m(xy_m), self.carrier_ghz, self._height_m, terminal.height_m
        is_high = terminal.height_m > 1.5
        draw = ndtr(self._link_draws(xy_m, terminal)[1]) if is_high else 0 * geometry[0]
        loss_db = self._environment.los_loss_db(*geometry, draw)
        return loss_db if los else np.maximum(loss_db, self._environment.nlos_loss_db(*geometry))

    def large_scale(self, xy_m: Real, los: bool, terminal: Terminal = _OUTDOORS) -> LargeScale:
        """Steps 3 and 4 at each (point, xy), for the LOS or the NLOS state."""
        table, environment = self.table(los, terminal), self._environment
        key = ("large-scale", self.number, terminal.indoor, terminal.floor, los)
        independent = self._gaussians(table.distances_m, xy_m, *key)
        sf, k, ds, asd, asa, zsd, zsa = np.einsum("ij,jp->ip", table.mixing, independent)
        geometry = self._distance_m(xy_m), self.carrier_ghz, self._height_m, terminal.height_m
        zenith_los = los and (environment.tall_buildings or not terminal.indoor)
        zsd_mean, zod_offset_deg = environment.zenith(*geometry, zenith_los)
        log_spreads = [
            table.asd_mean + table.asd_std * asd,
            table.asa_mean + table.asa_std * asa,
            zsd_mean + table.zsd_std * zsd,
            table.zsa_mean + table.zsa_std * zsa,
        ]
        shadowing_db = table.sf_std_db * sf
        if table.k_db:
            shadowing_db *= environment.los_shadowing_scale(*geometry)
        x, y = self._offsets_m(xy_m)
        aod = np.degrees(np.arctan2(y, x))
        zod = 90 + np.degrees(np.arctan2(self._height_m - terminal.height_m, np.hypot(x, y)))
        zoa = np.full_like(zod, 90) if terminal.indoor else 180 - zod
        loss_db = self.path_loss_db(xy_m, los, terminal) + self._indoors(xy_m, terminal)[1]
        return LargeScale(
            gain_db=shadowing_db - loss_db,
            shadowing_db=shadowing_db,
            k_db=table.k_db[0] + table.k_db[1] * k if table.k_db else None,
            ds_s=10 ** (table.ds_mean + table.ds_std * ds),
            spreads_deg=np.minimum(10 ** np.stack(log_spreads), _SPREAD_LIMITS_DEG),
            centres_deg=np.stack([aod, aod + 180, zod + zod_offset_deg, zoa]),
            ray_zsd_deg=3 / 8 * 10**zsd_mean,
        )

    def mean_path(self, xy_m: Real, terminal: Terminal = _OUTDOORS) -> tuple[Real, Real]:
        """Each point's linear path gain without fading, and the direct path's (4, point) angles."""
        share, (los, nlos) = (
            self.los_share(xy_m, terminal),
            (self.large_scale(xy_m, s, terminal) for s in (True, False)),
        )
        return share * from_db(los.gain_db) + (1 - share) * from_db(nlos.gain_db), np.radians(
            los.centres_deg
        )

    def rays(
        self, xy_m: Real, terminal: Terminal = _OUTDOORS, path_gain: bool = True, both: bool = False
    ) -> Rays:
        """The rays at each (point, xy). Without `path_gain` their powers sum to about 1.

        Any other UE than one vertical antenna needs `both` polarisations.
        """
        los_share, states = self.los_share(xy_m, terminal), []
        for los, share in (True, los_share), (False, 1 - los_share):
            if not share.any():
                continue
            table, large = self.table(los, terminal), self.large_scale(xy_m, los, terminal)
            key = (terminal.indoor, terminal.floor, los)
            if key not in self._tilings:
                rng = self.streams("clusters", self.number, *key)
                self._tilings[key] = Tilings(table.clusters, table.cluster_distance_m, rng)
            rays = cluster_rays(xy_m, large, table, self._tilings[key], los * RAY_IDS // 2, both)
            gain = share * from_db(large.gain_db) if path_gain else share
            rays.power *= gain.astype(np.float32)[:, None]
            states.append(rays)
        return Rays.join(states)

    def indoor_depths_m(self, xy_m: Real, terminal: Terminal) -> Real:
        """(2, point) uniform distances, the lesser of which is the depth for Table 7.4.3-2."""
        draws = self._gaussians([25, 25], xy_m, "building", terminal.floor)
        return self._environment.deepest_indoors_m * ndtr(draws)

    def _distance_m(self, xy_m: Real) -> Real:
        """The horizontal distance, held to the 10 m from which the formulas apply."""
        return np.maximum(np.hypot(*self._offsets_m(xy_m)), 10)

    def _offsets_m(self, xy_m: Real) -> Real:
        offsets = (xy_m - self.position_m).T
        if self.repeat_m is None:
            return offsets
        nearest = folded(offsets[0] + 1j * offsets[1], self.repeat_m)
        return np.stack([nearest.real, nearest.imag])

    def _link_draws(self, xy_m: Real, terminal: Terminal) -> Real:
        distances_m = [self._environment.los_distance_m] * 2
        return self._gaussians(distances_m, xy_m, "los", self.number, terminal.floor)

    def _indoors(self, xy_m: Real, terminal: Terminal) -> tuple[Real | float, Real | float]:
        """How deep inside its building the UE is, and what that and the wall cost (7.4.3.1)."""
        if not terminal.indoor:
            return 0.0, terminal.car_loss_db
        if terminal.high_loss is None and self._environment.has_fixed_walls(self.carrier_ghz):
            # Table 7.4.3-3 has one uniform depth for each link. Its 7 dB of shadowing are those
            # of the indoor parameters.
            draw = self._gaussians([25], xy_m, "depth", self.number, terminal.floor)[0]
            depth_m = self._environment.deepest_indoors_m * ndtr(draw)
            return depth_m, _FIXED_WALL_DB + _INDOORS_DB_PER_M * depth_m
        depth_m = self.indoor_depths_m(xy_m, terminal).min(axis=0)
        wall = self._gaussians([10], xy_m, "wall", terminal.floor)[0]
        mean_db, std_db = wall_loss_db(self.carrier_ghz, bool(terminal.high_loss), self.release)
        return depth_m, mean_db + _INDOORS_DB_PER_M * depth_m + std_db * wall

    def _gaussians(self, distances_m: list[float], xy_m: Real, *key: int | str) -> Real:
        if key not in self._fields:
            self._fields[key] = GaussianFields(distances_m, self.streams(*key))
        return self._fields[key].at(xy_m)
