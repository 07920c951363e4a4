"""Which unit `from_table` makes of a column."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import energymodels as em
from tests.io.data.tables import saved

DATA = os.environ.get("ENERGYMODELS_DATA")
SHUFFLED = np.random.default_rng(0).permutation(60).tolist()


def derived(folder, name, cells, **options):
    """The group of one column of 60 rows, or None."""
    rows = zip([name, *(cells * 60)[:60]], ["bit", *"01" * 30], strict=True)
    path = saved(folder, "".join(f"{cell}\t{bit}\n" for cell, bit in rows))
    groups = em.from_table(path, hidden=0, **options).groups
    return groups.get(name, groups.get("bits"))


@pytest.mark.parametrize(
    ("name", "cells", "kind", "states"),
    [
        ("x", [0, 1, ""], "binary", None),
        ("x", [0, 1, "-"], "binary", None),
        ("x", [0], "binary", None),
        ("pets", [1, 2, 3, "None"], "categorical", ("1", "2", "3", "None")),
        ("x", [*SHUFFLED[1:], "None"], "gaussian", None),
        ("x", [-1, 1], "spin", None),
        ("age", SHUFFLED, "gaussian", None),
        ("valid", SHUFFLED, "gaussian", None),
        ("year", [2008, 2007, "2007.0"], "categorical", (2007, 2008)),
        ("children", [0, 1, 2, "3+"], "categorical", ("0", "1", "2", "3+")),
        ("month", ["01", "02", "11"], "categorical", ("01", "02", "11")),
        ("ok", ["Yes", "Yes", "YES", "y", "No"], "categorical", ("No", "Yes")),
        ("gene", ["AA", "Aa", "aa"], "categorical", ("AA", "Aa", "aa")),
        ("sauce", ["None", "Soy", "-"], "categorical", ("-", "None", "Soy")),
    ],
)
def test_a_useful_column_gets_its_kind(name, cells, kind, states, tmp_path):
    group = derived(tmp_path, name, cells)
    assert (group.kind, group.options().get("states")) == (kind, states)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", list(range(60))),
        ("PassengerId", SHUFFLED),
        ("x", [f"N{number // 2}" for number in SHUFFLED]),
        ("x", [f"{number:05}" for number in SHUFFLED]),
        ("x", ["2024-01-31", "2024-02-01 10:30"]),
        ("x", ["31 Jan 2024", "1 Feb 2024"]),
        ("Date", [45000 + number for number in SHUFFLED]),
        ("x", ["It flew away.", "No blood was taken.", "", ""]),
        ("notes", ["late", "early"]),
        ("x", ["tick", ""]),
        ("x", [1, ""]),
        ("x", [""]),
        ("x", [1.7e9 + number for number in SHUFFLED]),
    ],
)
def test_other_columns_are_left_out(name, cells, tmp_path):
    assert derived(tmp_path, name, cells) is None


def test_choices_can_be_overridden(tmp_path):
    assert derived(tmp_path, "x", [1, 2, 5], kinds={"X": "count"}).options() == {"most": 5}
    assert derived(tmp_path, "x", ["a", "b"], kinds={"x": "input"}).options()["states"] == (
        "a",
        "b",
    )
    assert derived(tmp_path, "x", [1, 2], ignore="x") is None
    with pytest.raises(ValueError, match="unknown name 'bt'; did you mean 'bit'"):
        derived(tmp_path, "x", [1, 2], ignore=["bt"])
    with pytest.raises(ValueError, match="did you mean 'gaussian'"):
        derived(tmp_path, "x", [1, 2], kinds="gausian")


def test_na_among_country_codes_is_asked_about(tmp_path):
    codes = ["ZA", "NA", "BW"]
    with pytest.raises(em.FormatError, match="line 3: column 'x' holds 'NA', which may be"):
        derived(tmp_path, "x", codes)
    group = derived(tmp_path, "x", codes, missing=[])
    assert group.states == ("BW", "NA", "ZA")
    assert em.read_data(tmp_path / "table.csv", em.Model(group))["x"][1] == "NA"


def test_names_never_collide():
    table = {"h": ["a", "b"], "bits": ["c", "d"], "x": [0, 1], "y": [True, False]}
    assert list(em.from_table(table, hidden=2).groups) == ["h", "bits", "bits2", "h2"]


def test_numbers_that_a_frame_holds_as_text_are_not_dropped_in_silence():
    with pytest.raises(ValueError, match="convert the column to numbers"):
        em.from_table(pd.DataFrame({"x": ["?", *(f"{number}.5" for number in SHUFFLED)]}))


@pytest.mark.skipif(not DATA, reason="ENERGYMODELS_DATA is not set")
def test_the_raw_penguins_read_as_pandas_reads_them():
    path = Path(DATA, "tables", "penguins_raw.csv")
    model, frame = em.from_table(path, hidden=0), pd.read_csv(path)
    assert list(model.groups) == [
        "studyName",
        "Species",
        "Island",
        "Clutch Completion",
        "numbers",
        "Sex",
    ]
    assert repr(em.from_table(frame, hidden=0)) == repr(model)
    values, labels = em.read_data(path, model), list(model.groups["numbers"].labels)
    np.testing.assert_allclose(values["numbers"], frame[labels], rtol=1e-14)
    assert [sex or "" for sex in values["Sex"].flat] == frame["Sex"].fillna("").tolist()
