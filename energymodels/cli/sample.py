"""Draw new rows from a model."""

import argparse
import math

from energymodels.cli import inputs, settings
from energymodels.cli.output import check_output, destination, file_or_none, report
from energymodels.cli.running import add_device, add_scheduler
from energymodels.io.data.draws import check_draws_format, columns_of, write_draws
from energymodels.io.data.source import visible_groups
from energymodels.numerics.checks import as_count
from energymodels.sampling import sample

__all__ = ["add_arguments", "run"]

_MOST_CHAINS = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    inputs.add_model(parser)
    add("-n", "--rows", type=int, default=100, metavar="N", help="(default: %(default)s)")
    add(
        "-o",
        "--output",
        type=file_or_none,
        metavar="FILE",
        help="CSV, TSV, Parquet, npy, npz or FASTA (default: CSV on standard output)",
    )
    add("--hidden", action="store_true", help="include the hidden units")
    settings.add_target(parser, "automatic")
    add("--chains", type=int, metavar="N", help=f"(default: one a row, up to {_MOST_CHAINS})")
    add("--warmup", type=int, default=1000, metavar="SWEEPS", help="(default: %(default)s)")
    add(
        "--thin",
        type=int,
        default=50,
        metavar="SWEEPS",
        help="between a chain's rows (default: 50)",
    )
    add_scheduler(parser)
    add_device(parser)


def run(options: argparse.Namespace) -> None:
    check_output(options.output, [options.model])
    n_rows, opened = as_count("--rows", options.rows), inputs.open_trained(options.model)
    model, path = opened.model, options.output or ""
    groups = list(model.groups.values()) if options.hidden else visible_groups(model)
    check_draws_format(path, groups)
    n_chains = min(n_rows, _MOST_CHAINS) if options.chains is None else options.chains
    samples = sample(
        model,
        math.ceil(n_rows / as_count("--chains", n_chains)),
        n_chains=n_chains,
        sampler=settings.sampler_of(options),
        warmup=options.warmup,
        thin=options.thin,
        given=settings.given_of(options, model, opened.form),
        beta=options.beta,
        seed=options.seed,
        executor=options.executor,
        device=options.device,
    )
    # Neighbouring rows come from different chains.
    rows = {g: samples[g].swapaxes(0, 1).reshape(-1, g.size)[:n_rows] for g in groups}
    draws = {group: group.encode("the draws", values) for group, values in rows.items()}
    facts = {"rows": n_rows, "sampler": samples.sampler}
    if options.json and not options.output:
        report(options, facts | {"columns": columns_of(draws, opened.form)})
        return
    with destination(options.output) as file:
        write_draws(file, path, draws, opened.form)
    if options.output:
        report(
            options,
            facts | {"output": path},
            f"Wrote {n_rows:,} rows to {path} ({samples.sampler})",
        )
