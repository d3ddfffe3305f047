"""What must hold of a run folder after any fault, and after running again."""

import pandas as pd

import twin
from twin.logs.schema import DATASETS


def tables(path):
    """Every dataset, and the bytes of every model."""
    found = {name: pd.read_parquet(path / name) for name in DATASETS}
    return found, {file.name: file.read_bytes() for file in path.glob("models/[!.]*")}


def check_damaged(path, clean):
    """Finished units are whole, and the rest do not pass for it. Returns the former's files."""
    if not (path / "manifest.json").exists():
        assert not list(path.glob("[!.]*"))
        return {}
    run, (rows, _) = twin.load(path), clean
    finished = [unit for unit in run.manifest.units if unit.finished]
    assert run.finished == (len(finished) == len(run.manifest.units))
    for unit in finished:
        for name, whole in rows.items():
            own = whole[(whole["policy"] == unit.policy) & (whole["seed"] == unit.seed)]
            assert sum(len(pd.read_parquet(p)) for p in run.folder.parts(name)[unit.id]) == len(own)
    for part in path.glob("*/[!.]*.parquet"):
        pd.read_parquet(part)
    if finished:
        comparison = twin.compare(run)
        assert comparison.summary["seeds"].sum() == len(finished)
        assert run.finished or "unfinished" in comparison.notes[0]
    files = (file for unit in finished for file in path.glob(f"*/{unit.id}-*"))
    return {file: file.stat().st_mtime_ns for file in files}


def check_resumed(path, clean, kept):
    """The tables and models are those of an undisturbed run, and no finished unit was redone."""
    rows, models = tables(path)
    for name, table in rows.items():
        pd.testing.assert_frame_equal(table, clean[0][name], check_exact=True)
    assert models == clean[1]
    assert {file: file.stat().st_mtime_ns for file in kept} == kept
    assert twin.load(path).finished and not list(path.rglob(".draft-*"))
