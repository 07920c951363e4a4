"""Any error as a line that suits the command line."""

import re

from energymodels.cli.settings import public_classes
from energymodels.learning.rule import Rule
from energymodels.registry import SAMPLERS

__all__ = ["describe"]

_PACKAGES = {name: name for name in ("distributed", "matplotlib")}
_PACKAGES |= {"sklearn": "scikit-learn", "Bio": "biopython"}
# The library's advice is in Python, and a command takes it as options.
_AS_OPTIONS = {
    r"\bmethod='(\w+)'": r"--method \1",
    r"sampler=em\.Automatic\(budget=\)": "--sampler automatic:budget=SECONDS",
    r"model\.given\(\{.*\}\)": "--given NAME=VALUE",
    r"the '(missing|decimal)' option": r"--\1",
    r"; this error's \.fit holds.*": "",
}


def describe(error: Exception, command: str) -> str:
    missing = str(error.name).partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
    if missing in _PACKAGES:
        return f"{command} needs a library: pip install {_PACKAGES[missing]}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"out of memory; use fewer rows, draws or units. {error}"
    if not isinstance(error, OSError | ValueError | TypeError | RuntimeError):
        return f"unexpected {type(error).__name__}: {error}; --traceback shows where"
    message = str(error)
    for advice, option in _AS_OPTIONS.items():
        message = re.sub(advice, option, message)
    return re.sub(r"\bem\.(\w+)\(\)", _as_option, message)


def _as_option(call: re.Match[str]) -> str:
    name = call[1].lower()
    if name in public_classes(Rule):
        return f"--rule {name}"
    return f"--sampler {name}" if name in SAMPLERS else call[0]
