"""How a scenario describes a channel file."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twin.settings import KeyProblem, Settings

Axis = Literal["slot", "ue", "subband", "antenna", "path", "complex", "rx", "bs", "batch"]
Direction = Literal["pol", "column", "row"]


@dataclass(frozen=True)
class Layout:
    """How a tool lays out its channels. A file may lack the last `optional` axes."""

    axes: tuple[Axis, ...]
    antenna_order: tuple[Direction, ...]
    optional: int = 0
    reverse: tuple[Direction, ...] = ()
    variable: str | None = None


_QUADRIGA: tuple[Direction, ...] = ("column", "row", "pol")
_SIONNA: tuple[Direction, ...] = ("pol", "column", "row")
_SIONNA_LINK: tuple[Axis, ...] = ("batch", "ue", "rx", "bs", "antenna")
LAYOUTS = {
    "quadriga-fr": Layout(("rx", "antenna", "subband", "slot", "ue"), _QUADRIGA, 1, (), "fr"),
    "quadriga-coeff": Layout(("rx", "antenna", "path", "slot", "ue"), _QUADRIGA, 1, (), "coeff"),
    "sionna-a": Layout((*_SIONNA_LINK, "path", "slot"), _SIONNA, 0, ("pol", "row"), "a"),
    "sionna-h_f": Layout((*_SIONNA_LINK, "slot", "subband"), _SIONNA, 0, ("pol", "row"), "h_f"),
    "deepmimo": Layout(("ue", "rx", "antenna", "subband", "slot"), ("pol", "row", "column"), 1),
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
        Literal["quadriga-fr", "quadriga-coeff", "sionna-a", "sionna-h_f", "deepmimo"] | None
    ) = None
    """Sets `axes`, `antenna_order` and `reverse` as that tool writes them."""
    axes: list[Axis] | None = None
    """What each axis is. Left out: slot, ue, (subband, (rx,)) antenna. Paths are summed."""
    select: dict[Literal["rx", "bs", "batch", "subband"], Annotated[int, Field(ge=0)]] = {}
    """The index to take along an axis. Several bs or batches need one; 2 or 4 rx are kept."""
    antenna_order: list[Direction] | None = None
    """The order within the antenna axis, slowest first. Left out: pol, column, row."""
    reverse: list[Direction] | None = None
    """Those of pol, column and row that run the other way in the file."""
    convention: Literal["Hx", "hHx"] = "Hx"
    """Whether the file holds H of y = H x, or h of y = h^H x."""
    first_slot: int = Field(0, ge=0)
    """The file's slot at which the run starts."""

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if self.axes is not None and (
            len(set(self.axes)) < len(self.axes) or "antenna" not in self.axes
        ):
            raise KeyProblem("axes", f"must hold antenna, and no name twice; found {self.axes}")
        if self.antenna_order is not None and sorted(self.antenna_order) != [
            "column",
            "pol",
            "row",
        ]:
            raise KeyProblem("antenna_order", "must hold pol, column and row once each")
        return self
