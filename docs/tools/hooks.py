"""What MkDocs adds to the pages: equations, the list of public names, and unlisted pages."""

import importlib
import inspect
import re
from pathlib import Path

from latex2mathml.converter import convert

# Headings for the core's names, by the part of the package that defines them.
TOPICS = {
    "model": "Models",
    "units": "Units",
    "terms": "Terms",
    "parameters": "Parameters",
    "sampling": "Sampling",
    "inference": "Queries",
    "exact": "Queries",
    "learning": "Training",
    "testing": "Verification",
    "io": "Files and data",
}
OTHER_TOPIC = "Engine and extensions"
SUBPACKAGES = ["energymodels.plot", "energymodels.testing"]


def on_config(config):
    folder, listed = Path(config.docs_dir), set(re.findall(r"[\w/-]+\.md", str(config.nav)))
    pages = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.md"))
    if unlisted := [page for page in pages if page not in listed]:
        config.nav.append({"More": unlisted})


def on_page_markdown(markdown, page, config, files):
    # Browsers draw MathML themselves, so equations need no script and no font.
    markdown = re.sub(r"^```math\n(.*?)^```", _as_mathml, markdown, flags=re.M | re.S)
    return markdown.replace("<!-- public names -->", _reference(config))


def _as_mathml(match):
    return f'<div style="overflow:auto hidden">{convert(match[1], display="block")}</div>'


def _reference(config):
    core = importlib.import_module("energymodels")
    sections = {topic: [] for topic in [*TOPICS.values(), OTHER_TOPIC]}
    for name in _public_names(core):
        part = getattr(getattr(core, name), "__module__", "").split(".")[1:2]
        sections[TOPICS.get("".join(part), OTHER_TOPIC)].append(_entry(core, name))
    plugins = Path(config.config_file_path).parent.glob("plugins/*/__init__.py")
    for package in [*SUBPACKAGES, *sorted(path.parent.name for path in plugins)]:
        module = importlib.import_module(package)
        # A name that the core exports too is listed there.
        shared = vars(core) if package in SUBPACKAGES else {}
        names = [n for n in _public_names(module) if n not in shared]
        sections[f"`{package}`"] = [_entry(module, name) for name in names]
    return "\n\n".join(
        "\n\n".join([f"## {topic}", *entries]) for topic, entries in sections.items() if entries
    )


def _entry(module, name):
    value = vars(module).get(name)  # None for a name that waits for an optional library.
    if inspect.isfunction(value):  # Its package may have a module of the same name.
        return f"::: {value.__module__}.{value.__name__}"
    if value is None or callable(value) or inspect.ismodule(value):
        return f"::: {module.__name__}.{name}"
    summary = (type(value).__doc__ or "").partition("\n")[0]
    return f"### `{name}`\n\nA `{type(value).__name__}`. {summary}"


def _public_names(module):
    origins = {name: getattr(value, "__module__", "") for name, value in vars(module).items()}
    own = [name for name, origin in origins.items() if origin.startswith("energymodels")]
    return sorted({*module.__all__, *(name for name in own if name[0] != "_")}, key=str.lower)
