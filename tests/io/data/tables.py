"""A small table, the values that it holds, and a way to fill its gaps with no inference."""

import io

import numpy as np

import energymodels as em
from energymodels.io.data.form import Form
from energymodels.io.data.formats import open_data
from energymodels.io.data.source import Options

HEADER = ["id", "Mass (g)", "length", "café", "nests"]
N_ROWS = 24
MASS = [3000.0 + 37 * (7 * row % N_ROWS) for row in range(N_ROWS)]
LENGTH = [30.5 + 5 * row % N_ROWS for row in range(N_ROWS)]
PLACES = ["Zürich", "Bern, BE", "Genève"] * 8
NESTS = ["yes", "no"] * 12
LENGTH[2], PLACES[4] = np.nan, None
MODEL = em.Model(
    em.Gaussian("numbers", 2, labels=["Mass (g)", "length"]),
    em.Categorical("café", states=["Bern, BE", "Genève", "Zürich"]),
    em.Categorical("nests", states=["no", "yes"]),
)


def cells(mass="{:.0f}".format, length=str, gap=""):
    return [
        [f"P{row}", mass(m), gap if np.isnan(x) else length(x), place or gap, nests]
        for row, (m, x, place, nests) in enumerate(zip(MASS, LENGTH, PLACES, NESTS, strict=True))
    ]


def text(rows=None, header=HEADER, delimiter=",", end="\n"):
    lines = [header, *(rows or cells())]
    quoted = ([f'"{c}"' if delimiter.strip(" ") in c else c for c in line] for line in lines)
    return "".join(delimiter.join(line) + end for line in quoted)


def assert_is_the_table(values):
    np.testing.assert_array_equal(values["numbers"], np.column_stack([MASS, LENGTH]))
    assert values["café"].ravel().tolist() == PLACES
    assert values["nests"].ravel().tolist() == NESTS


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def filled(path, model, number=-1234.56, **options):
    """The bytes of the file with `number` or the first state in each gap, and the remarks."""
    source, file, completed = open_data(path, Options(**options)), io.BytesIO(), {}
    for name, x in source.values(model, new_labels=True, absent_columns=True).items():
        states = model.groups[name].options().get("states")
        gaps = np.equal(x, None) if states else np.isnan(x)
        completed[name] = np.where(gaps, states[0] if states else number, x)
    source.write_completed(file, model, completed, Form())
    return file.getvalue(), source.take_remarks()
