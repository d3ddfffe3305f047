"""Reading SUMO's floating car data and GPX."""

from pathlib import Path
from xml.parsers import expat

from twin.errors import InputError
from twin.world.recorded.fixes import Fixes


def read_xml(path: Path, content: bytes) -> Fixes:
    """SUMO's vehicles and walking persons, or each track of a GPX file."""
    fixes, parser = Fixes(), expat.ParserCreate(namespace_separator=" ")
    tags: list[str] = []
    point: dict[str, str] = {}
    tracks = 0

    def begin(name: str, given: dict[str, str]) -> None:
        nonlocal point, tracks
        tags.append(tag := name.rpartition(" ")[2])
        if len(tags) == 1:
            if tag not in ("fcd-export", "gpx"):
                raise InputError(f"{path} holds <{tag}>, and is neither GPX nor SUMO's FCD output")
            fixes.in_degrees, fixes.is_simulated = tag == "gpx", tag != "gpx"
            fixes.z_is = "altitude" if tag == "gpx" else "ground"
        tracks += tag == "trk"
        if tag in ("timestep", "trkpt"):
            point = given
        elif tag in ("vehicle", "person") and tags[-2] == "timestep":
            x, y, z, who = (given.get(key, "") for key in ("x", "y", "z", "id"))
            fixes.add(
                f"{tag} {who}", point.get("time", ""), x, y, z, parser.CurrentLineNumber, path
            )

    def read(text: str) -> None:
        if tags[-2:] in (["trkpt", "time"], ["trkpt", "ele"]):
            point[tags[-1]] = point.get(tags[-1], "") + text.strip()

    def end(_name: str) -> None:
        if tags.pop() == "trkpt":
            time, x, y, z = (point.get(key, "") for key in ("time", "lon", "lat", "ele"))
            fixes.add(str(tracks), time, x, y, z, parser.CurrentLineNumber, path)

    parser.StartElementHandler, parser.EndElementHandler = begin, end
    parser.CharacterDataHandler = read
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise InputError(f"{path} is damaged or cut short: {error}") from None
    return fixes
