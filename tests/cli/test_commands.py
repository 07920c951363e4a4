"""From a file to results, as a user runs it."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread
from pyarrow import parquet

import energymodels as em
from energymodels.cli import fit, main, sample
from energymodels.io.model_file import read_notes

CHAIN = """
groups.s = { kind = "spin", shape = [2, 2], bias = 0.1 }
terms = [{ kind = "product", units = ["s[0]", "s[1]"], weight = 0.5 }]
"""


def birds():
    """A semicolon file in which a bird's mass tells its kind; each has a gap in rows 0 and 1."""
    rng, lines = np.random.default_rng(0), ["Tag;Größe (g);=Art;Notiz"]
    for row in range(200):
        mass = f"{rng.normal(50 if row % 2 else 10, 10):.1f}".replace(".", ",").lstrip("-")
        kind = "@gull" if row % 2 else "tit"
        lines.append(f'B{row};{"?" if row == 0 else mass};{"" if row == 1 else kind};"a; b"')
    return ("\r\n".join(lines) + "\r\n").encode("cp1252")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("birds")
    (folder / "birds.csv").write_bytes(birds())
    path = folder / "birds.em"
    assert main(["fit", str(folder / "birds.csv"), "--hidden=0", "--epochs=1", f"-o{path}"]) == 0
    # The true law, in which both kinds are as common, so that no test rests on the optimizer.
    mass = em.Gaussian("Größe (g)", bias=0.1, scale=10)
    kind = em.Categorical("=Art", states=["@gull", "tit"], bias=[-12, 0])
    em.save(em.Model(em.Coupling(mass, kind, [[[0.4, 0]]])), path, read_notes(path))
    return folder


@pytest.fixture(autouse=True)
def files(trained, tmp_path):
    for name in ("birds.csv", "birds.em"):
        (tmp_path / name).write_bytes((trained / name).read_bytes())
    (tmp_path / "chain.toml").write_text(CHAIN)


def test_explain_says_what_it_chose_and_its_spec_trains(command):
    output, errors = command("explain", "birds.csv", "--hidden", 2, "-o", "birds.toml")
    assert "Tag        left out: identifiers" in output
    assert "=Art       categorical: '@gull', 'tit'" in output
    assert "cp1252 text and decimal commas" in errors
    output, _ = command(
        "fit", "birds.csv", "--spec", "birds.toml", "--epochs", 2, "-o", "m.em", "--json"
    )
    assert json.loads(output)["history"]["epoch"][-1] == 2
    groups = json.loads(command("explain", "m.em", "--json")[0])["groups"]
    assert [group["kind"] for group in groups.values()] == ["gaussian", "categorical", "binary"]


def test_complete_fills_the_gaps_from_their_rows_and_nothing_else(command):
    output, _ = command("complete", "birds.em", "birds.csv", "-o", "birds.csv", "--json")
    assert json.loads(output) == {"output": "birds.csv", "rows": 200, "filled": 2}
    before, after = birds().split(b"\r\n"), Path("birds.csv").read_bytes().split(b"\r\n")
    before[1:3] = before[1].replace(b"?", b"10,0"), before[2].replace(b";;", b";'@gull;")
    assert after == before


def test_samples_are_written_as_the_data_were_and_hold_no_formula(command):
    output, _ = command("sample", "birds.em", "-n", 400)
    header, *rows = csv.reader(io.StringIO(output.removeprefix("\ufeff")), delimiter=";")
    assert header == ["Größe (g)", "'=Art"]
    assert {kind for _, kind in rows} == {"tit", "'@gull"}
    masses = np.array([float(mass.replace(",", ".")) for mass, kind in rows if kind == "tit"])
    assert len(rows) == 400
    assert np.median(masses) == pytest.approx(10, abs=3)
    assert masses.min() >= 0
    assert command("sample", "birds.em", "-n", 400)[0] == output
    assert command("sample", "birds.em", "-n", 400, "--seed", 1)[0] != output


@pytest.mark.parametrize("name", ["a.tsv.gz", "a.parquet", "a.npz"])
def test_given_samples_read_back_from_each_format(command, name):
    command("sample", "birds.em", "-n", 30, "--given", "=art=@GULL", "-o", name)
    values = em.read_data(name, em.load("birds.em"))
    assert values["=Art"].ravel().tolist() == ["@gull"] * 30
    assert values["Größe (g)"].mean() == pytest.approx(50, abs=10)
    if name == "a.parquet":
        assert parquet.read_table(name).column_names == ["Größe (g)", "=Art"]


def test_sequences_go_round(command):
    Path("a.fasta").write_text(">a\nACA\n>b\nCAC\n" * 20)
    command("fit", "a.fasta", "--hidden", 0, "--epochs", 200, "-o", "m.em")
    Path("b.fasta").write_text(">c\nAXX\n")
    assert command("complete", "m.em", "b.fasta")[0] == ">c\nACA\n"
    command("sample", "m.em", "-n", 2, "--given", "sequence=C,A,C", "-o", "c.fasta")
    assert Path("c.fasta").read_text() == ">draw_1\nCAC\n>draw_2\nCAC\n"


def test_score_is_the_log_likelihood(command):
    Path("spins.csv").write_text("1,1,1,1\n1,1,-1,?\n")
    z = np.exp(0.7) + np.exp(0.3) + 2 * np.exp(-0.5)
    expected = np.array([1.4, -0.5 + np.logaddexp(0.7, -0.5)]) - 2 * np.log(z)
    score = json.loads(command("score", "chain.toml", "spins.csv", "--json")[0])
    assert (score["log_likelihood"], score["kind"]) == (pytest.approx(expected.mean()), "exact")
    rows = command("score", "chain.toml", "spins.csv", "--per-row")[0].split()
    assert list(map(float, rows)) == pytest.approx(expected, rel=1e-5)


def test_verify_passes_right_draws_and_fails_wrong_ones(command):
    assert "passed" in command("verify", "chain.toml", "--sampler", "metropolis")[0].lower()
    command("sample", "chain.toml", "-n", 20_000, "-o", "draws.csv")
    command("verify", "chain.toml", "--draws", "draws.csv")
    output, _ = command(
        "verify", "chain.toml", "--draws", "draws.csv", "--beta", 2, "--json", code=4
    )
    assert json.loads(output)["verdict"] == "failed"


@pytest.mark.parametrize(
    "arguments", ["birds.em", "birds.em learning-curve", "chain.toml samples --count 4"]
)
def test_plot(command, arguments):
    command("plot", *arguments.split(), "-o", "a.png")
    assert imread("a.png").std() > 0.02


def test_options_reach_fit(command, monkeypatch):
    seen = {}
    monkeypatch.setattr(
        fit, "fit", lambda m, data, **kw: seen.update(kw, data=data) or em.Fit(m, {})
    )
    Path("a.csv").write_text("a,n,b\n1,2.5,0\n0,-9,1\n1,1,1\n")
    options = "--rule pcd:3,n-chains=8,redraw=false --optimizer SGD:0.5 --l1 0.1 --weights n"
    command("fit", "a.csv", "-o", "m.em", "--validation", "a.csv", *options.split())
    assert (seen["rule"], seen["optimizer"]) == (em.PCD(3, 8, redraw=False), em.SGD(0.5))
    assert (seen["l1"], seen["weights"].tolist()) == (0.1, [2.5, -9, 1])
    assert (
        seen["data"]["bits"].tolist()
        == seen["validation"]["bits"].tolist()
        == [[1, 0], [0, 1], [1, 1]]
    )


def test_a_marker_of_missing_values_and_a_unit_are_remembered(command):
    Path("a.csv").write_text("x\n-9\n" + "".join(f"{x + 0.5} kg\n" for x in range(30)))
    command("fit", "a.csv", "--missing=-9", "--hidden", 0, "--epochs", 1, "-o", "m.em")
    filled = command("complete", "m.em", "a.csv")[0].splitlines()[1]
    assert float(filled.removesuffix(" kg")) == pytest.approx(15, abs=2)
    Path("b.csv").write_text("x\n3 lb\n")
    assert "is in lb, and the model's is in kg" in command("score", "m.em", "b.csv", code=1)[1]


def test_fractions_do_not_pass_for_the_training_table_s_percentages(command):
    Path("a.csv").write_text("x\n0\n" + "".join(f"{x + 0.5}%\n" for x in range(30)))
    command("fit", "a.csv", "--hidden", 0, "--epochs", 1, "-o", "m.em")
    Path("b.csv").write_text("x\n0.41\n")
    for line in ("score m.em b.csv", "sample m.em --given x=0.41"):
        assert "is in plain numbers, and the model's is in %" in command(*line.split(), code=1)[1]
    assert command("sample", "m.em", "-n", 1, "--given", "x=41%")[0] == "x\n41.0%\n"


def test_unnamed_columns_cannot_shift(command):
    Path("a.csv").write_text("0,1\n1,1\n")
    command("fit", "a.csv", "--hidden", 0, "--epochs", 1, "-o", "m.em")
    assert command("sample", "m.em", "-n", 1, "--given", "bits=1,0", "-o", "-")[0] == "1,0\n"
    Path("b.csv").write_text("1,0,1\n")
    assert "3 columns with no names" in command("score", "m.em", "b.csv", code=1)[1]


def test_a_cluster_does_the_work_and_changes_no_result(command):
    distributed = pytest.importorskip("distributed")
    lines = [
        "sample chain.toml --sampler gibbs -n 300",
        "complete birds.em birds.csv -o a.csv --json",
        "score birds.em birds.csv",
        "minimize chain.toml",
    ]
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        for line in lines:
            remote = command(*line.split(), "--scheduler", cluster.scheduler_address)[0]
            assert remote == command(*line.split())[0]
        assert cluster.scheduler.n_tasks


def test_ctrl_c_keeps_the_old_model_and_the_same_command_resumes(command, monkeypatch):
    def interrupt(so_far):
        if len(so_far.history["epoch"]) == 3:
            raise KeyboardInterrupt

    arguments = ["fit", "birds.csv", "--hidden", 1, "--epochs", 8]
    command(*arguments, "-o", "whole.em")
    old, arguments = (
        Path("birds.em").read_bytes(),
        [*arguments, "-o", "birds.em", "--checkpoint", "c"],
    )
    with monkeypatch.context() as patch:
        patch.setattr(fit, "fit", lambda *a, **kw: em.fit(*a, callbacks=interrupt, **kw))
        assert "birds.partial.em" in command(*arguments, code=130)[1]
    assert Path("birds.em").read_bytes() == old
    command(*arguments)
    whole, resumed, partial = (
        em.load(f"{n}.em").parameter_vector() for n in ("whole", "birds", "birds.partial")
    )
    assert (whole == resumed).all()
    assert (whole != partial).any()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("fit absent.csv -o birds.em", 1, "absent.csv: No such file"),
        ("fit birds.csv -o birds.csv", 1, "is an input too"),
        ("fit birds.csv -o nowhere/m.em", 1, "nowhere/m.em: No such file"),
        ("fit birds.csv -o birds.em --rule pdc", 1, "did you mean"),
        ("fit birds.csv -o birds.em --rule cd:k=0", 1, "--rule cd:k=0: k is 0"),
        ("fit birds.csv -o birds.em --ignore notitz", 1, "did you mean 'Notiz'"),
        ("fit birds.csv -o birds.em --spec chain.toml", 1, "'B0', which is not a number"),
        ("fit birds.csv -o birds.em --kind =Art=input", 1, "line 3: column '=Art' holds ''"),
        ("score chain.toml birds.csv", 1, "or list it in --missing"),
        ("fit birds.csv", 2, "required: -o"),
        ("sample birds.em -o birds.em", 1, "is an input too"),
        ("sample birds.em --device abacus", 1, "'abacus'"),
        ("minimize chain.toml --device abacus", 1, "'abacus'"),
        ("sample birds.em -o a.npy", 1, "use .npz"),
        ("sample birds.em -n 0 -o birds.csv", 1, "--rows is 0"),
        ("sample birds.em --given =Art=tits -o birds.csv", 1, "did you mean 'tit'"),
        ("complete birds.csv birds.em", 1, "is not a model"),
        ("complete birds.em birds.csv -o a.parquet", 1, "keeps the data's format"),
        ("plot chain.toml -o a.pgn", 1, "did you mean"),
        ("plot chain.toml learning-curve -o a.png", 1, "has no learning curve"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(command, arguments, code, message, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    (line,) = command(*arguments.split(), code=code)[1].splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (MemoryError, 3)])
def test_a_failure_while_writing_leaves_the_old_file(command, monkeypatch, error, code, tmp_path):
    def fail(file, *arguments):
        file.write(b"half")
        raise error

    monkeypatch.setattr(sample, "write_draws", fail)
    command("sample", "birds.em", "-o", "birds.csv", code=code)
    assert Path("birds.csv").read_bytes() == birds()
    assert len(list(tmp_path.iterdir())) == 3


def test_a_plain_install_is_enough_and_a_closed_pipe_is_quiet(tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "polars", "Bio", "matplotlib", "sklearn"]))
from energymodels.cli import main
assert not main("fit birds.csv -o m.em --epochs 1".split())
assert not main("complete m.em birds.csv -o filled.csv".split())
assert main("plot m.em -o a.png".split()) == 1
sys.exit(main("sample m.em -n 50000".split()))
"""
    environment = os.environ | {"PYTHONPATH": str(Path(em.__file__).parent.parent), "LC_ALL": "C"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, **pipes
    ) as run:
        assert any(b"'=Art" in line for line in run.stdout)
        run.stdout.close()
        assert run.stderr.read().endswith(b"plot needs a library: pip install matplotlib\n")
    assert run.returncode == 141


def test_an_untrained_spec_fills_in_nothing(command):
    command("explain", "birds.csv", "-o", "birds.toml")
    _, errors = command("complete", "birds.toml", "birds.csv", "-o", "birds.csv", code=1)
    assert "train it with fit --spec" in errors
    assert Path("birds.csv").read_bytes() == birds()


def test_rows_that_are_empty_or_impossible_are_cited_by_line(command):
    Path("one.toml").write_text("""
    groups.x = { kind = "binary", labels = ["p", "q", "r"] }
    terms = [{ kind = "table", units = ["p", "q"], energy = [[0, 0], [0, inf]] }]
    """)
    Path("rows.csv").write_text("p,q,r\n1,0,0\n,,\n\n0,,0\n1,1,\n")
    for arguments in (["complete", "one.toml"], ["fit", "-o", "one.em", "--spec", "one.toml"]):
        _, errors = command(*arguments, "rows.csv", code=1)
        assert "not read as data: line 3\n" in errors
        assert "line 6 of rows.csv is impossible" in errors


def test_quantities_with_many_flaws_are_not_left_out_as_identifiers(command):
    cells = (f"{row}.25" if row % 3 else f"({row}.25)" for row in range(1, 40))
    Path("ledger.csv").write_text("profit,kind\n" + "".join(f"{cell},a\n" for cell in cells))
    assert "line 4: column 'profit' holds '(3.25)'" in command("explain", "ledger.csv", code=1)[1]


def test_infer_says_that_it_reads_only_networks(command):
    assert "not a UAI network" in command("infer", "birds.em", "--task", "PR", code=1)[1]


def test_thousands_points_of_the_training_table_are_not_read_as_decimals(command):
    rows = (f"{row % 7},5;{1 + row % 9}.{row:03}\n" for row in range(30))
    Path("de.csv").write_text("x;y\n" + "".join(rows))
    command("fit", "de.csv", "--kind", "gaussian", "--hidden=0", "--epochs=1", "-o", "de.em")
    Path("new.csv").write_text("y\n2.000\n")
    assert "--decimal" in command("complete", "de.em", "new.csv", code=1)[1]
    output, _ = command("sample", "de.em", "-n", 1, "--given", "x=2,5", "--given", "y=2.000")
    assert output.splitlines()[1] == "2,5;2.000"
