"""Prints docs/api.md from the docstrings. `make docs` runs it."""

import sys
from pathlib import Path

import griffe

SECTIONS = {
    "Running scenarios": "run sweep check remove Simulation Outcome NetworkOutcome",
    "Results": "load Run compare Comparison report",
    "Figures": "figures.*",
    "Channels and data": "channel.generate export_channel dataset ChannelModel",
    "The parts of a policy": "parts.PolicyPart parts.StationPart Planner Estimator FeedbackScheme "
    "Belief Scheduler Precoder Adapter testing.check",
    "What the parts pass to each other": "Context Plan Measurement Occasion Report Request "
    "Estimate Decision Job Fit",
    "Learned models": "Model learning.Sizes History Labels",
    "Precoders alone": "precoding.*",
    "Gymnasium": "gym.*",
    "Errors": "InputError PartError RunError",
}
# Their members are for twin itself, or have a section of their own.
PLUMBING = {"Part", "Settings", "Batch", "PolicyPart", "StationPart", "PartEnv"}
INTERNAL = {"of", "window_slots", "groups", "runs", "folder", "deciding"}
PACKAGE = griffe.load("twin", search_paths=[Path(__file__).parents[1]], allow_inspection=False)


def names(section):
    for name in section.split():
        if name.endswith("*"):
            module = PACKAGE[name[:-2]]
            own = (key for key, path in module.imports.items() if path.startswith("twin."))
            yield from (name[:-1] + str(key) for key in module.exports or sorted(own))
        else:
            yield name


def signature(function):
    """Without the types, which the text describes."""
    words = []
    for parameter in function.parameters:
        kind, default = parameter.kind.name, parameter.default
        if kind == "keyword_only" and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {"var_positional": "*", "var_keyword": "**"}.get(kind, "")
        words.append(stars + parameter.name + f"={default}" * bool(default and not stars))
    return f"({', '.join(word for word in words if word not in ('self', 'cls'))})"


def members(cls):
    for name, member in cls.all_members.items():
        owner = member.final_target.parent if member.is_alias else cls
        if (
            name.startswith("_")
            or name in INTERNAL
            or member.path.endswith("Comparison.estimate")
            or (owner is not cls and owner.name in PLUMBING)
        ):
            continue
        if member.docstring or "dataclass" in owner.labels:
            must = " (you must define it)" * ("abstractmethod" in member.labels)
            text = member.docstring.value.replace("\n", " ") if member.docstring else ""
            call = signature(member) if member.is_function else ""
            yield f"- `{name}{call}`{must}" + f": {text.replace('  ', ' ')}" * bool(text)


def entry(name):
    found = PACKAGE[name]
    found = found.final_target if found.is_alias else found
    if not found.docstring:
        sys.exit(f"twin.{name} has no docstring")
    yield f"### `twin.{name}`"
    start = found if found.is_function else found.all_members.get("__init__")
    if start and "dataclass" not in found.labels:
        yield f"`{found.name}{signature(start)}`"
    yield found.docstring.value
    if found.is_class and (lines := list(members(found))):
        yield "\n".join(lines)


def page():
    blocks = ["# Python API", "`make docs` makes this page from the docstrings."]
    for title, section in SECTIONS.items():
        blocks += [f"## {title}", *(block for name in names(section) for block in entry(name))]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(page(), end="")
