"""The command line: choose cases, run them and print the tables."""

import argparse
import sys
import tempfile
import traceback
from pathlib import Path

from . import (
    ais,
    block_gibbs,
    conversions,
    exact,
    factors,
    fitting,
    growth,
    harmoniums,
    helmholtz,
    max_cut,
    plugins,
    potts,
    program_survey,
    proteins,
    queries,
    reals,
    report,
    rules,
    spins,
    startup,
    training,
)
from .case import OURS
from .datasets import MissingDataError
from .measure import fresh_process, measure

MODULES = (
    spins,
    block_gibbs,
    training,
    factors,
    reals,
    harmoniums,
    helmholtz,
    ais,
    exact,
    max_cut,
    plugins,
    potts,
    proteins,
    queries,
    program_survey,
    conversions,
    fitting,
    rules,
)
CASES = {name: case for module in MODULES for name, case in module.CASES.items()}
BUDGETS = startup.BUDGETS | growth.BUDGETS


def main():
    options = parse_arguments()
    packages = {OURS, "numba", "numpy"}
    alarmed = False
    for line in tables(options, packages):
        print(line, flush=True)
        alarmed |= report.ALARM in line
    print(report.machine(packages))
    if alarmed:
        sys.exit(f"A run failed or gave a wrong result: see the rows marked {report.ALARM}.")


def parse_arguments():
    names = [*CASES, *BUDGETS]
    parser = argparse.ArgumentParser(
        "python -m tests.benchmarks",
        description="Time energymodels beside its peers and print Markdown tables.",
        epilog=f"cases: {', '.join(names)}",
    )
    add = parser.add_argument
    add("--data", type=Path, metavar="FOLDER", help="holds mnist/binarized_mnist.npz and gset/")
    add("--fashion", type=Path, metavar="FOLDER", help="holds Fashion-MNIST's IDX files")
    add("--only", nargs="+", metavar="NAME", help="cases, or their first words: 1 5-mnist growth")
    add("--contenders", nargs="+", metavar="PACKAGE", help=f"such as {OURS} torch (default: all)")
    add("--repeats", type=int, default=5, metavar="N", help="timed runs (default: %(default)s)")
    add(
        "--cache",
        type=Path,
        default=Path(tempfile.gettempdir(), "energymodels-benchmarks"),
        metavar="FOLDER",
        help="keeps trained RBMs; empty it to train them again (default: %(default)s)",
    )
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error(f"--repeats is {options.repeats}; expected at least 1")
    options.names = set()
    for prefix in options.only or names:
        matches = {name for name in names if f"{name}-".startswith(f"{prefix}-")}
        if not matches:
            parser.error(f"no case is called {prefix!r}; choose from {', '.join(names)}")
        options.names |= matches
    return options


def tables(options, packages):
    """Yield the report as it is measured, adding each contender's package to `packages`."""

    def race(name):
        case = CASES[name](options)
        packages.update(contender.package for contender in case.contenders)
        results = {contender: enter(case, contender, options) for contender in case.contenders}
        return report.race_rows(name, case, results)

    def audit(name):
        with fresh_process() as worker:
            return report.budget_rows(name, worker.submit(BUDGETS[name]).result())

    sections = [(CASES, race, report.RACE_COLUMNS), (BUDGETS, audit, report.BUDGET_COLUMNS)]
    for section, run, columns in sections:
        names = [name for name in section if name in options.names]
        if names:
            yield report.header(columns)
        for name in names:
            try:
                yield from run(name)
            except Exception as error:
                yield report.row([name, excuse(error)], columns)


def enter(case, contender, options):
    """Return a contender's result, or the reason why it has none."""
    if options.contenders and contender.package not in options.contenders:
        return "left out"
    if report.version(contender.package) is None:
        return "**missing**: not installed"
    try:
        return measure(case, contender, options.repeats)
    except Exception as error:
        return excuse(error)


def excuse(error):
    """Describe an error in a table cell, so that one failure does not end a long run."""
    if isinstance(error, MissingDataError):
        return f"**skipped**: {error}"
    traceback.print_exception(error)
    return f"{report.ALARM} **FAILED** with {type(error).__name__}"


if __name__ == "__main__":
    main()
