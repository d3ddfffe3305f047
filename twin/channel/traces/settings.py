"""How a scenario describes a channel file."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twin.settings import KeyProblem, Settings

Axis = Literal[
    "slot",
    "ue",
    "subband",
    "antenna",
    "pol",
    "column",
    "row",
    "path",
    "complex",
    "rx",
    "bs",
    "batch",
]
Direction = Literal["pol", "column", "row"]
Place = Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class Layout:
    """How a tool lays out its channels. A file may lack the last `optional` axes, or a batch."""

    axes: tuple[Axis, ...]
    antenna_order: tuple[Direction, ...]
    optional: int = 0
    reverse: tuple[Direction, ...] = ()
    variable: str | None = None


_QUADRIGA: tuple[Direction, ...] = ("column", "row", "pol")
_SIONNA: tuple[Direction, ...] = ("pol", "column", "row")
_DEEPMIMO: tuple[Direction, ...] = ("pol", "row", "column")
_SIONNA_LINK: tuple[Axis, ...] = ("batch", "ue", "rx", "bs", "antenna")
LAYOUTS = {
    "quadriga-fr": Layout(("rx", "antenna", "subband", "slot", "ue"), _QUADRIGA, 1, (), "fr"),
    "quadriga-coeff": Layout(("rx", "antenna", "path", "slot", "ue"), _QUADRIGA, 1, (), "coeff"),
    "sionna-a": Layout((*_SIONNA_LINK, "path", "slot"), _SIONNA, 0, ("pol", "row"), "a"),
    "sionna-h_f": Layout((*_SIONNA_LINK, "slot", "subband"), _SIONNA, 0, ("pol", "row"), "h_f"),
    "deepmimo": Layout(("ue", "rx", "antenna", "subband", "slot"), _DEEPMIMO, 1),
    "deepmimo-paths": Layout(("ue", "rx", "antenna", "path", "slot"), _DEEPMIMO, 1),
}
OWN_LAYOUT = Layout(("slot", "ue", "antenna"), ("pol", "column", "row"))


class TraceFile(Settings):
    """A channel array in a file."""

    path: str
    """A .npy, .npz, .mat (v5 to v7.3), .h5 or .hdf5 file."""
    variable: str | None = None
    """The array's name. Left out: the only complex array, or the only real and imaginary pair."""
    imag_variable: str | None = None
    """The array of imaginary parts, when `variable` holds the real parts."""
    layout: (
        Literal[
            "quadriga-fr", "quadriga-coeff", "sionna-a", "sionna-h_f", "deepmimo", "deepmimo-paths"
        ]
        | None
    ) = None
    """Sets `axes`, `antenna_order` and `reverse` as that tool writes them."""
    axes: list[Axis] | None = None
    """What each axis is. Left out: slot, ue, (subband, (rx,)) antenna. The panel is either
    antenna, or pol, column and row."""
    select: dict[Literal["rx", "bs", "batch", "subband", "ue"], Place | list[Place]] = {}
    """The index to take along an axis, or for ue a list. Several bs or batches need one; 2 or 4 rx
    are kept."""
    antenna_order: list[Direction] | None = None
    """The order within the antenna axis, slowest first. twin's own is pol, column, row."""
    panels: (
        Annotated[list[Annotated[int, Field(ge=1)]], Field(min_length=2, max_length=2)] | None
    ) = None
    """[columns, rows] of panels that the file holds one after the other, column by column."""
    permutation: list[Place] | None = None
    """In the place of an order: the file's index of each of twin's antennas."""
    reverse: list[Direction] | None = None
    """Those of pol, column and row that run the other way in the file."""
    convention: Literal["Hx", "hHx"] = "Hx"
    """Whether the file holds H of y = H x, or h of y = h^H x."""
    delay_variable: str | None = None
    """The array of the paths' delays in seconds. Left out: the one called tau or delay."""
    delay_path: str | None = None
    """The file that holds it, if it is not the channel's."""
    delay_axes: list[Axis] | None = None
    """Its axes. Left out: those of the channel that fit its shape."""
    fft_size: int | None = Field(None, ge=1)
    """DeepMIMO's `ofdm.subcarriers`, by whose root it has divided the channel."""
    first_slot: int = Field(0, ge=0)
    """The file's slot at which the run starts."""

    @property
    def panel_axes(self) -> list[str]:
        return [axis for axis in self.axes or () if axis in OWN_LAYOUT.antenna_order]

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        axes = self.axes or ["antenna"]
        if len(set(axes)) < len(axes) or ("antenna" in axes) == bool(self.panel_axes):
            raise KeyProblem(
                "axes",
                f"must hold antenna, or else pol, column and row, and no name twice; found {axes}",
            )
        for axis, index in self.select.items():
            if isinstance(index, list) and (axis != "ue" or not 0 < len(index) == len(set(index))):
                raise KeyProblem("select", f"only ue takes a list, of different UEs; found {index}")
        orders = [
            key for key in ("antenna_order", "permutation", "panel_axes") if getattr(self, key)
        ]
        if len(orders) > 1 or (self.permutation and (self.reverse or self.panels)):
            raise KeyProblem(orders[0], "the antennas' order is given in two ways; keep one")
        if self.antenna_order is not None and sorted(self.antenna_order) != [
            "column",
            "pol",
            "row",
        ]:
            raise KeyProblem("antenna_order", "must hold pol, column and row once each")
        return self
