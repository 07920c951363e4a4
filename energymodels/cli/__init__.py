"""The `energymodels` command."""

import argparse
import contextlib
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from energymodels.cli import (
    complete,
    demo,
    explain,
    fit,
    infer,
    minimize,
    plot,
    sample,
    score,
    verify,
)
from energymodels.cli.errors import describe
from energymodels.cli.output import Exit, remark
from energymodels.cli.running import executor_at
from energymodels.engine import threads
from energymodels.exact import TooCostlyError
from energymodels.learning import DivergenceError
from energymodels.sampling import ConvergenceError

__all__ = ["main"]

_COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (explain, fit, sample, complete, score, verify, plot, minimize, infer, demo)
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        remark(f"{message}; see {self.prog} --help")
        raise SystemExit(Exit.USAGE)


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # The process is ours, so the collector need not revisit the libraries.
        gc.freeze()
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.command is None:
        parser.print_help()
        return Exit.USAGE
    if hasattr(sys.stdout, "reconfigure"):  # A label may not exist in the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        limit = contextlib.nullcontext() if options.threads is None else threads(options.threads)
        with warnings.catch_warnings(), limit, executor_at(options.scheduler) as options.executor:
            warnings.showwarning = lambda message, *details: remark(str(message))
            code: int = _COMMANDS[options.command].run(options) or Exit.DONE
        sys.stdout.flush()
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.PIPE_CLOSED
    except Exception as error:
        if options.traceback:
            raise
        remark(describe(error, options.command))
        gave_up = isinstance(
            error, ConvergenceError | DivergenceError | TooCostlyError | MemoryError
        )
        return Exit.GAVE_UP if gave_up else Exit.BAD_INPUT
    return code


def _parser() -> argparse.ArgumentParser:
    parser = _Parser("energymodels", description="Energy-based models on graphs.")
    parser.set_defaults(scheduler=None)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        add = command.add_argument_group("every command").add_argument
        add("--seed", type=int, default=0, metavar="N", help="(default: %(default)s)")
        add("--json", action="store_true", help="print one JSON object")
        add("--threads", type=int, metavar="N", help="(default: one a core)")
        add("--traceback", action="store_true", help="show where an error arose")
    return parser
