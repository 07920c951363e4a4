"""What each command costs in a new process: `python -m tests.benchmarks.commands`."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CHAIN = """
groups.s = { kind = "spin", shape = 6 }
terms = [{ kind = "product", units = ["s[:-1]", "s[1:]"], weight = 0.5 }]
"""
SMALL = [
    "--help",
    "explain small.csv",
    "fit small.csv --hidden 0 --epochs 1 -o small.em",
    "sample small.em -n 300 -o new.csv",
    "complete small.em small.csv -o filled.csv",
    "score small.em small.csv",
    "plot small.em -o model.png",
    "verify chain.toml",
    "minimize chain.toml",
]
LARGE = [
    "explain tall.csv",
    "sample small.em -n 200000 -o new.csv",
    "complete small.em tall.csv -o filled.csv",
    "score small.em tall.csv",
    "explain wide.csv",
    "fit wide.csv --hidden 500 --epochs 1 -o wide.em",
    "fit wide.npy --hidden 500 --epochs 1 -o wide.em",
]


def write_table(path, n_rows, rng):
    """An identifier, eight numbers and three labels, with a gap in every tenth row."""
    numbers = rng.normal(size=(n_rows, 8)).round(4).astype(str)
    numbers[::10, 0] = ""
    labels = rng.choice(["red", "green", "blue"], (n_rows, 3))
    rows = np.column_stack([np.arange(n_rows), numbers, labels]).tolist()
    Path(path).write_text("\n".join(map(",".join, [["id", *"abcdefghxyz"], *rows])))


def write_files():
    rng = np.random.default_rng(0)
    write_table("small.csv", 300, rng)
    write_table("tall.csv", 200_000, rng)
    np.save("wide.npy", bits := (rng.random((20_000, 784)) < 0.13).astype(np.uint8))
    text = np.full((len(bits), 2 * 784), ord(","), np.uint8)
    text[:, ::2], text[:, -1] = bits + ord("0"), ord("\n")
    Path("wide.csv").write_bytes(text.tobytes())
    Path("chain.toml").write_text(CHAIN)


def cost(*arguments):
    """Processor seconds and peak megabytes, on Linux."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    run = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(run.pid, 0)
    assert not status, arguments
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if not (
            writer := os.fork()
        ):  # A child's peak starts from its parent's, so this stays small.
            write_files()
            os._exit(0)
        os.waitpid(writer, 0)
        runs = {'python -c "import energymodels"': ["-c", "import energymodels"]}
        runs |= {line: ["-m", "energymodels", *shlex.split(line)] for line in SMALL + LARGE}
        print("| Command | Seconds | MB |\n| --- | --- | --- |")
        for line, arguments in runs.items():
            seconds, megabytes = min(cost(*arguments) for _ in range(2))
            print(f"| `{line}` | {seconds:.2f} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
