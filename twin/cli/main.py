"""The `twin` command. Each subcommand imports what it needs, so that help and checks are quick."""

import io
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from twin.cli.showing import showing_progress
from twin.errors import InputError, PartError, suggest

app = typer.Typer(
    help="A digital twin of a 5G NR FDD multi-user MIMO network. Start with: twin run quickstart",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Scenario = Annotated[
    str, Argument(help="A TOML file, or the name of a bundled scenario.", show_default=False)
]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a dotted key with a TOML value."),
]
Folder = Annotated[
    Path | None, Option(metavar="DIR", help="The run folder. Default: results/NAME.")
]
Policies = Annotated[
    list[str] | None,
    Option("--policy", metavar="NAME", help="Run only this policy, or add this preset."),
]
Seeds = Annotated[int | None, Option(min=1, help="How many consecutive seeds to run.")]
Jobs = Annotated[int | None, Option(min=1, help="Worker processes. Default: one for each core.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]
Redo = Annotated[
    bool, Option("--overwrite", help="Redo the units of this call, even if they are finished.")
]
Update = Annotated[
    bool,
    Option("--update", help="Redo the units that a change of scenario affects, and keep the rest."),
]
Baseline = Annotated[
    str | None, Option(metavar="NAME", help="The policy to compare with. Default: type1-wmmse.")
]
PointNumber = Annotated[int, Option(min=0, help="The point of a sweep to show, counted from 0.")]
Shown = Annotated[
    list[str] | None,
    Option("--policy", metavar="NAME", help="Show only this policy and any --baseline."),
]
Window = Annotated[
    float | None, Option(help="Smoothing of the rate. Default: a twentieth of the run.")
]


def _overrides(sets: list[str] | None) -> dict[str, Any]:
    from twin.scenario.loading import parse_setting

    return dict(map(parse_setting, sets or []))


@app.command()
def run(
    scenario: Scenario,
    out: Folder = None,
    sets: Sets = None,
    policy: Policies = None,
    seeds: Seeds = None,
    jobs: Jobs = None,
    overwrite: Redo = False,
    update: Update = False,
) -> None:
    """Run a scenario, or resume it, and compare its policies."""
    from twin.cli.running import run_and_show
    from twin.scenario.loading import Document
    from twin.scenario.study import Study

    document = Document.read(scenario, _overrides(sets))
    study = Study.of(document, policy or (), seeds)
    if document.tables.get("sweep"):
        print(
            "Running the scenario without its [sweep] table; twin sweep runs that.", file=sys.stderr
        )
    run_and_show(study, out, jobs, overwrite, update)


@app.command()
def sweep(
    scenario: Scenario,
    out: Folder = None,
    sets: Sets = None,
    policy: Policies = None,
    seeds: Seeds = None,
    jobs: Jobs = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this dask scheduler's workers.")
    ] = None,
    overwrite: Redo = False,
    update: Update = False,
) -> None:
    """Run every combination in a scenario's [sweep] table, or resume them."""
    from twin.cli.running import run_and_show
    from twin.scenario.loading import Document
    from twin.scenario.study import Study

    study = Study.of(Document.read(scenario, _overrides(sets)), policy or (), seeds, swept=True)
    run_and_show(study, out, jobs, overwrite, update, cluster)


@app.command()
def remove(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    policy: Annotated[list[str] | None, Option(metavar="NAME", help="Only this policy.")] = None,
    seed: Annotated[list[int] | None, Option(metavar="N", help="Only this seed.")] = None,
    at: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Only at this value of a swept key.")
    ] = None,
) -> None:
    """Delete the results of some policies, seeds or swept values from a run folder."""
    from twin.api import running

    values = _overrides(at)
    if len(values) < len(at or ()):
        raise InputError("--at: give each key one value, and run the command once for each")
    count = running.remove(folder, policies=policy or (), seeds=seed or (), at=values)
    print(f"Removed {count} of the units of {folder}")


@app.command()
def check(
    scenario: Scenario,
    sets: Sets = None,
    resolved: Annotated[bool, Option("--resolved", help="Print it with every default.")] = False,
) -> None:
    """Check a scenario and its input files, without running it."""
    import tomli_w

    from twin.api import running
    from twin.channel.traces.model import Trace

    study = running.check(scenario, _overrides(sets))
    world = study.points[0].scenario
    if resolved:
        print(tomli_w.dumps(study.resolved()), end="")
        return
    if isinstance(world.channel, Trace):
        look = world.channel.look(world)
        print(*look.lines(), sep="\n")
        if not world.channel.sidecar_path and (objections := [*look.objections()]):
            raise InputError(
                "\n".join([f"{scenario} would run, but its channel contradicts it:", *objections])
            )
    print(
        f"{scenario} is valid: {world.ues.count} UEs, {world.cell.antennas} antennas, "
        f"{world.slots} slots of {world.slot_ms:g} ms.\n"
        f"Points: {len(study.points)}. Seeds: {len(study.seeds)}. Policies: "
        f"{', '.join(study.chosen)}."
    )


@app.command()
def init(
    name: Annotated[
        str, Argument(help="A bundled scenario, or a new name for a copy of quickstart.")
    ] = "quickstart",
    overwrite: Overwrite = False,
) -> None:
    """Write NAME.toml, a scenario to edit."""
    from twin.files import replacing
    from twin.scenario.loading import bundled

    known, path = bundled(), Path(name.removesuffix(".toml") + ".toml")
    source = known.get(path.stem.lower(), known["quickstart"])
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or pass --overwrite")
    with replacing(path) as draft:
        draft.write_bytes(source.read_bytes())
    for track in source.parent.glob(f"{source.stem}-tracks/*"):
        own = path.parent / track.relative_to(source.parent)
        if overwrite or not own.exists():
            with replacing(own) as draft:
                draft.write_bytes(track.read_bytes())
    print(f"Wrote {path}, a copy of {source.stem}. Bundled scenarios: {', '.join(known)}.")


@app.command()
def channel(
    scenario: Scenario,
    out: Annotated[Path, Option(metavar="FILE.npy", help="Where to write.")],
    sets: Sets = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a scenario's channel (y = H x), with a sidecar of its settings."""
    from twin.api.exporting import export_channel

    with showing_progress():
        path = export_channel(scenario, out, _overrides(sets), overwrite=overwrite)
    print(f"Wrote {path} and {path.with_suffix('.json')}")


@app.command()
def dataset(
    scenario: Scenario,
    out: Annotated[Path, Option(metavar="FILE.npz", help="Where to write.")],
    sets: Sets = None,
    schemes: Annotated[
        list[str] | None,
        Option(
            "--scheme",
            metavar="[NAME=]SCHEME",
            help="Add this scheme's reports: etype2, module:Class, or NAME={kind=..., ...}.",
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write channels with their estimates and reports, as training data."""
    from twin.api.datasets import default_name, export_dataset

    named = _overrides([s if "=" in s else f"{default_name(s)}={s}" for s in schemes or []])
    with showing_progress():
        rows = export_dataset(scenario, out, _overrides(sets), schemes=named, overwrite=overwrite)
    print(f"Wrote {rows} rows to {out}")


@app.command()
def compare(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders.")],
    baseline: Baseline = None,
    policy: Shown = None,
    style: Annotated[
        str | None,
        Option(
            "--format",
            metavar="table|csv|json|latex",
            help="Default: by the ending of --out, or table.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        Option(
            metavar="summary|differences|crossings|recoveries",
            help="Only this table. CSV holds one.",
        ),
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write here instead of printing.")
    ] = None,
    window_s: Window = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also save every figure here.")
    ] = None,
    figure_format: Annotated[str, Option(metavar="png|svg|pdf", help="Of those figures.")] = "png",
    point: PointNumber = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compare policies, with intervals, over one run or several."""
    from twin import analysis, outputs

    if figure_format.lower() not in (formats := ["png", "svg", "pdf"]):
        raise InputError(
            f"--figure-format: {figure_format!r} is unknown; {suggest(figure_format, formats)}"
        )
    comparison = analysis.compare(
        folders, baseline=baseline, window_s=window_s, policies=policy or ()
    )
    by_ending = {".csv": "csv", ".json": "json", ".tex": "latex"}.get(
        out.suffix.lower() if out else "", "table"
    )
    style = (style or by_ending).lower()
    text = comparison.export(style, table and table.lower())
    drawings = (
        {
            figures / f"{name}.{figure_format.lower()}": draw
            for name, draw in analysis.figures.every_figure(comparison, point)
        }
        if figures
        else {}
    )
    for path in filter(None, [out, *drawings]):
        outputs.check_replaceable(path, "compare", overwrite)
    if out:
        outputs.write_text(out, "compare", text)
    else:
        print(text, end="")
    if style == "csv":
        print(*comparison.notes, sep="\n", file=sys.stderr)
    for path, draw in drawings.items():
        with outputs.publishing(path, "compare") as draft:
            analysis.figures.save(draw(), draft)


@app.command()
def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Default: DIR/report.html.")
    ] = None,
    baseline: Baseline = None,
    policy: Shown = None,
    window_s: Window = None,
    point: PointNumber = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write one self-contained HTML page about a run."""
    from twin import analysis

    path = analysis.report(
        folder,
        out,
        baseline=baseline,
        policies=policy or (),
        window_s=window_s,
        point=point,
        overwrite=overwrite,
    )
    print(f"Wrote {path}")


reproduce = typer.Typer(
    help="Redraw a paper's results, and say which claims hold.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.add_typer(reproduce, name="reproduce")
Results = Annotated[
    Path | None, Option(metavar="DIR", help="Default: results/NAME, or results/NAME-quick.")
]
Quick = Annotated[
    bool, Option("--quick", help="A smoke test of a minute, whose numbers mean nothing.")
]
Device = Annotated[str, Option(metavar="cpu|cuda", help="Where the networks train.")]


@reproduce.command()
def beamforming(
    out: Results = None,
    quick: Quick = False,
    seeds: Annotated[int, Option(min=2, max=100, help="Drops of the built-in channel.")] = 3,
    trace: Annotated[
        Path | None, Option(metavar="FILE", help="Also run on this channel file.")
    ] = None,
    sets: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="A scenario key for the trace, such as channel.axes."
        ),
    ] = None,
    jobs: Jobs = None,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Li et al.: offline and online CVAEs for robust beamforming."""
    from twin.reproduce import commands

    with showing_progress():
        text = commands.beamforming(
            out, quick, seeds, trace, _overrides(sets), jobs, device, overwrite
        )
    print(text)


@reproduce.command()
def estimation(
    out: Results = None,
    quick: Quick = False,
    full: Annotated[
        bool, Option("--full", help="The paper's 100,000 tracks, and far more steps.")
    ] = False,
    jobs: Jobs = None,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Böck et al.: the k-MemoryMarkovVAE channel estimator."""
    from twin.reproduce import commands

    with showing_progress():
        text = commands.estimation(out, quick, full, jobs, device, overwrite)
    print(text)


@reproduce.command()
def csi(
    out: Results = None,
    quick: Quick = False,
    jobs: Jobs = None,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """3GPP TR 38.843: learned compression and prediction of CSI."""
    from twin.reproduce import commands

    with showing_progress():
        text = commands.csi(out, quick, jobs, device, overwrite)
    print(text)


@app.command()
def schema(
    markdown: Annotated[bool, Option("--markdown", help="As the reference page instead.")] = False,
) -> None:
    """Print the JSON Schema of scenario files."""
    from twin.scenario import reference

    print(reference.markdown() if markdown else reference.json_schema(), end="")


def main() -> None:
    """Exit 2 for bad input, and 1 for a failure while working."""
    # A job scheduler's SIGTERM then removes drafts and saves the manifest, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # files get UTF-8, and a console what it can show
        encoding = None if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        app()
    except (InputError, PartError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError as error:
        sys.exit(f"error: out of memory. {error}")
