import json
import math

import pytest

import energymodels as em

# The first variable has three states, so the file's order is not the order of the groups.
NETWORK = "MARKOV\n2\n3 2\n1\n2 0 1\n6\n1 2 3 4 9 5\n"


@pytest.fixture
def minimize(command, tmp_path):
    def run(*arguments, code=0, **files):
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        output, errors = command("minimize", *arguments, code=code)
        return errors if code else json.loads(output) if "--json" in arguments else output

    return run


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_a_graph_gets_its_largest_cut(minimize, method):
    arguments = ["graph", "--json", "--seconds", "30", "--stop-at", "-5", "--method", method]
    result = minimize(*arguments, graph="3 3\n1 2 1\n2 3 2\n1 3 3\n")
    assert (result["cut"], result["energy"], result["exact"]) == (5, -5, method == "auto")
    assert result["state"] in ([1, 1, -1], [-1, -1, 1])


def test_a_network_keeps_its_order_and_evidence(minimize):
    result = minimize("net", "--json", net=NETWORK)
    assert result == {"energy": pytest.approx(-math.log(9)), "exact": True, "state": [2, 0]}
    assert minimize("net", "--json", "--evidence", "seen", seen="1 0 1\n")["state"] == [1, 1]
    error = minimize("net", "--evidence", "seen", seen="2\n1 0 1\n1 0 0\n", code=1)
    assert "holds 2 cases; expected one" in error


def test_a_saved_model_as_text(minimize):
    colour = em.Categorical("c", states=["red", "dark blue"], bias=[0.0, 1.5])
    em.save(em.Model(colour, em.Spin("s", (2, 1), bias=-1.0)), "model")
    assert minimize("model") == 'energy: -3.5\nexact: true\nstate: "dark blue" -1 -1\n'
