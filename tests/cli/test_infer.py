"""`energymodels infer`."""

import os
from pathlib import Path

import numpy as np
import pytest

import energymodels as em
from energymodels.cli import main
from tests.io.networks import NETWORK, WEIGHTS, saved

DATA = os.environ.get("ENERGYMODELS_DATA")
COMPETITION = sorted(Path(DATA).glob("uai/*.uai")) if DATA else []


@pytest.fixture
def infer(capsys):
    def run(model, task, *options):
        assert main(["infer", str(model), "--task", task, *map(str, options)]) == 0
        first, *lines = capsys.readouterr().out.splitlines()
        assert first == task
        return [np.array(line.split(), float) for line in lines]

    return run


def answers(weights):
    sums = [weights.sum(axis=others) / weights.sum() for others in [(1, 2), (0, 2), (0, 1)]]
    return {
        "PR": [np.log10(weights.sum())],
        "MAR": [3, *(word for p in sums for word in (len(p), *p))],
        "MPE": [3, *np.unravel_index(weights.argmax(), weights.shape)],
    }


@pytest.mark.parametrize(("method", "error"), [("auto", 1e-6), ("exact", 1e-6), ("mcmc", 0.04)])
@pytest.mark.parametrize("task", ["PR", "MAR", "MPE"])
def test_each_task_in_the_order_of_the_file(task, method, error, infer, tmp_path):
    evidence = saved(tmp_path, "1 2 1", "evidence")
    (line,) = infer(saved(tmp_path, NETWORK), task, "--evidence", evidence, "--method", method)
    assert line == pytest.approx(answers(WEIGHTS * [0, 1, 0, 0])[task], abs=error)


@pytest.mark.parametrize("task", ["PR", "MAR", "MPE"])
def test_several_cases_are_counted_and_answered_in_turn(task, infer, tmp_path):
    evidence = saved(tmp_path, "2\n0\n1 2 3\n", "evidence")
    count, first, second = infer(saved(tmp_path, NETWORK), task, "--evidence", evidence)
    assert count == [2]
    assert first == pytest.approx(answers(WEIGHTS)[task], abs=1e-6)
    assert second == pytest.approx(answers(WEIGHTS * [0, 0, 0, 1])[task], abs=1e-6)


@pytest.mark.parametrize(
    ("network", "evidence", "message"),
    [(NETWORK[:-9], "0", "line 17: the file ends"), (NETWORK, "2 0 1 2 1", "impossible")],
)
def test_a_failure_prints_one_line_and_no_answer(network, evidence, message, tmp_path, capsys):
    paths = [str(saved(tmp_path, network)), "--evidence", str(saved(tmp_path, evidence, "e"))]
    assert main(["infer", *paths, "--task", "PR"]) == 1
    out, err = capsys.readouterr()
    assert not out
    assert message in err.splitlines()[-1]


@pytest.mark.parametrize("path", COMPETITION, ids=lambda path: path.stem)
@pytest.mark.parametrize(("task", "error"), [("PR", 1e-3), ("MAR", 1e-5)])
def test_the_competition_answers_by_default(path, task, error, infer):
    (line,) = infer(path, task, "--evidence", f"{path}.evid")
    reference = np.array(Path(f"{path}.{task}").read_text().split()[1:], float)
    assert line == pytest.approx(reference, abs=error)


@pytest.mark.parametrize("task", ["PR", "MAR"])
def test_an_estimate_too_rough_to_print_is_refused(task, tmp_path, capsys):
    rng, s = np.random.default_rng(0), em.Spin("s", 600)
    em.write_uai(
        em.Model(em.Product(s[1:], s[:-1], weight=rng.normal(size=599))), tmp_path / "a.uai"
    )
    options = ["--task", task, "--method", "mcmc", "--budget", "1e-4"]
    assert main(["infer", str(tmp_path / "a.uai"), *options]) == 3
    output = capsys.readouterr()
    assert output.out == ""
    assert "budget" in output.err
