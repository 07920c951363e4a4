"""Delimited text as people save it."""

import csv
import gzip
import io
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import energymodels as em
from energymodels.io import contents
from energymodels.io.data.formats import open_data
from energymodels.io.data.source import Options
from tests.io.data.tables import (
    HEADER,
    MODEL,
    assert_is_the_table,
    cells,
    filled,
    saved,
    text,
)

CLEAN = text()
PERCENT = text(cells(length="{}%".format))
LINES = CLEAN.splitlines(keepends=True)


def comma(x):
    return str(x).replace(".", ",")


AS_SAVED = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + text(end="\r\n"),
    "CR": text(end="\r"),
    "no last line end": CLEAN.rstrip(),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16 with tabs": text(delimiter="\t").encode("utf-16"),
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "bars": text(delimiter="|"),
    "spaces after commas": text(delimiter=", "),
    "decimal commas": text(cells(length=comma), delimiter=";"),
    "quoted decimal commas": text(cells(length=comma)),
    "thousands commas": text(cells(mass="{:,.0f}".format)),
    "thousands points": text(cells(lambda m: f"{m / 1000:.3f}", comma), delimiter=";"),
    "thousands spaces": text(cells(lambda m: f"{m:,.0f}".replace(",", "\xa0"))),
    "units": text(cells("${:.0f}".format, "{} mm".format)),
    "exponents": text(cells(mass="{:E}".format)),
    **{f"gaps as {gap}": text(cells(gap=gap)) for gap in ["NA", "?", " n/a ", "#N/A"]},
    "dash among numbers": CLEAN.replace(",,", ",-,", 1),
    "any case": CLEAN.replace("yes", "YES", 2).replace(",no", ",N", 1).replace("Zür", "zür", 1),
    "title": "Birds, 2024\n\n" + CLEAN,
    "padded title": "Birds,,,,\n,,,,\nWho,Size,,Home,\n" + CLEAN,
    "comments": "sep=,\n# a, b, c, d, e\n" + CLEAN + "# end\n",
    "units row": "".join([LINES[0], ",g,mm,,\n", *LINES[1:]]),
    "blank rows": "".join([*LINES[:3], "\n,,,,\n  \n", *LINES[3:], "\n\n"]),
    "two files joined": "".join([*LINES[:9], LINES[0], *LINES[9:]]),
    "totals and a footnote": CLEAN + 'Total,"82,212",970,,\n\nSource: our own counts,,,,\n',
    "an average": CLEAN + "Average,3425.5,42.1,,\n",
    "several summaries": CLEAN + "Mean:,3426,42,,\nMAX,3851,53.5,,\nTotal (n=24),82212,967.5,,\n",
    "subtotals": "".join(
        [*LINES[:3], "A Total,6259,66,,\n", *LINES[3:], "B Total,75953,901.5,,\nTotal,82212,,,\n"]
    ),
    "a mean in any language": CLEAN + "Keskiarvo,3425.5,42.1,,\nOur own counts\n",
    "sums with no label": CLEAN + ",82212,967.5,,\n",
    "some trailing delimiters": CLEAN.replace("yes\n", "yes,,\n"),
    "trailing delimiter": text(end=",\n"),
    "reordered": text([row[::-1] for row in cells()], HEADER[::-1]),
    "names respelt": text(header=["", "mass_(G)", " Length ", "CAFÉ", "nests"]),
}


@pytest.mark.parametrize("content", AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(content, tmp_path):
    path = saved(tmp_path, content)
    assert_is_the_table(em.read_data(path, MODEL))
    derived = em.from_table(path, hidden=0).groups.values()
    expected = [repr(group.options()) for group in MODEL.groups.values()]
    assert sorted(repr(group.options()) for group in derived) == sorted(expected)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("byte-order mark and CRLF", {"P2,3518,,": "P2,3518,-1234.6,"}),
        ("decimal commas", {"P2;3518;;": "P2;3518;-1234,6;", ";;yes": ";Bern, BE;yes"}),
        ("quoted decimal commas", {"P2,3518,,": 'P2,3518,"-1234,6",'}),
        ("units", {"$3518,,": "$3518,-1234.6 mm,"}),
        ("totals and a footnote", {"P2,3518,,": "P2,3518,-1234.6,"}),
        ("no last line end", {"P2,3518,,": "P2,3518,-1234.6,"}),
        ("gaps as NA", {"3518,NA,": "3518,-1234.6,", ",NA,yes": ',"Bern, BE",yes'}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be"])
def test_filling_changes_the_gaps_and_no_other_byte(name, changes, encoding, tmp_path):
    before = after = "\ufeff" * (encoding != "utf-8") + AS_SAVED[name].removeprefix("\ufeff")
    for old, new in (changes | {",,yes": ',"Bern, BE",yes'}).items():
        after = after.replace(old, new)
    assert filled(saved(tmp_path, before.encode(encoding)), MODEL)[0] == after.encode(encoding)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    notes=st.lists(st.text(' ,;"\r\n=é犯a\t'), min_size=24, max_size=24),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_text_beside_a_gap_survives(notes, delimiter, quoting, tmp_path_factory):
    rows = [[*row[:2], "a" + note, *row[2:]] for row, note in zip(cells(), notes, strict=True)]
    rows.insert(0, [*HEADER[:2], "notes", *HEADER[2:]])
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    content, _ = filled(saved(tmp_path_factory.getbasetemp(), file.getvalue()), MODEL, 1.5)
    rows[3][3], rows[5][4] = "1.5", "Bern, BE"
    assert list(csv.reader(io.StringIO(content.decode(), ""), delimiter=delimiter)) == rows


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.text(min_size=1).filter(lambda text: "\0" not in text and text[0] != "\ufeff"))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, content):
    assert (
        contents.read_text(saved(tmp_path_factory.getbasetemp(), content)).data == content.encode()
    )


def test_a_new_label_is_kept_and_an_absent_column_is_added(tmp_path):
    rows = [row[:4] for row in cells()]
    rows[0][3] = "Basel"
    content, remarks = filled(saved(tmp_path, text(rows, HEADER[:4])), MODEL)
    assert content.decode().splitlines()[:2] == [",".join(HEADER), "P0,3000,30.5,Basel,no"]
    assert "'Basel'" in remarks[0]
    assert "added the column 'nests'" in remarks[1]


def test_a_filled_label_is_spelt_as_the_file_spells_it_and_is_never_a_formula(tmp_path):
    model = em.Model(
        em.Categorical("a", states=["=1+1", "b"]), em.Categorical("c", states=["no", "yes"])
    )
    content, _ = filled(saved(tmp_path, "a,c\nb,FALSE\nb,\n,TRUE\n"), model)
    assert content == b"a,c\nb,FALSE\nb,FALSE\n'=1+1,TRUE\n"
    assert em.read_data(saved(tmp_path, content), model)["a"][2] == "=1+1"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (LINES[0], "no rows of data"),
        (CLEAN.replace("35.5", "about 35"), "line 3: column 'length' holds 'about 35'"),
        (CLEAN.replace("35.5", "inf"), "line 3: column 'length' holds 'inf'"),
        (AS_SAVED["units"].replace("35.5 mm", "3.5 cm"), "line 3: column 'length' holds '3.5 cm'"),
        (CLEAN.replace("Genève", "Basel", 1), "line 4: column 'café' holds 'Basel', but"),
        (CLEAN.replace("35.5", "35,5"), "line 3: the row has 6 cells, but line 1"),
        (CLEAN[:-12], "line 25: the row has 3 cells"),
        (CLEAN.replace("P23,", '"P23,'), "line 25: unexpected end of data; check its quotes"),
        (CLEAN.replace(",no\n", ',"no\n', 1), "line 3: ',' expected after"),
        (CLEAN[:-3] + '"no', "line 25: unexpected end of data"),
        (CLEAN.replace("P0", '"P\n0"').replace("35.5", "x"), "line 4: column 'length' holds 'x'"),
        (CLEAN + "Average,3000,50,,\n", "line 26: the row is labelled 'Average', but its numbers"),
        (CLEAN + "Max,3851,53.5,,\n", "line 26: 'Max' may be a name, or sum up"),
        (CLEAN + "Zoe,3425.5,,,\n", "line 26: the row's numbers are the sums or means"),
        (PERCENT.replace("35.5%", "0.355"), "line 3: column 'length' holds '0.355', but only some"),
        (CLEAN.replace("35.5", "35%"), "line 3: column 'length' holds '35%', but only some"),
        (CLEAN.replace("length", "lenght"), "no column 'length'; rename 'lenght'"),
        (CLEAN.replace("id,", "length,"), "columns 1 and 3 are both named 'length'"),
        ("Mass (g);b\n1.234;1\n2.345;2\n", "'1.234', whose mark may part decimals or thousands"),
        (gzip.compress(CLEAN.encode(), mtime=0), "unpack it if it is compressed"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_doubtful_file_is_refused_with_its_cause(content, message, tmp_path):
    with pytest.raises(em.FormatError, match=message):
        em.read_data(saved(tmp_path, content), MODEL)


@pytest.mark.parametrize(
    "last", ["Max,3,7", "Mean Girls,4,8", "Total Recall,5,5", "Average,4,6", "Zoe,4,6", ",4,6"]
)
def test_a_last_row_that_only_sounds_like_a_summary_is_data(last, tmp_path):
    rows = "label,x,y\nPoor,1,2\nFair,7,9\nGood,2,4\nPoor,6,9\naverage,4,6\n"
    assert open_data(saved(tmp_path, rows + last), Options()).n_rows == 6


def test_a_last_row_of_sparse_counts_is_not_their_sum(tmp_path):
    rows = [f"p{i},0,{count}\n" for i, count in enumerate([0, 1, 0, 0, 2, 0, 0, 3])]
    assert open_data(saved(tmp_path, "id,a,b\n" + "".join(rows)), Options()).n_rows == 8


def test_tiny_numbers_are_not_each_other_s_sum(tmp_path):
    rows = "".join(f"{name},{size}e-13\n" for size, name in enumerate("abcdefg", 1))
    assert open_data(saved(tmp_path, "name,x\n" + rows), Options()).n_rows == 7


def test_options_settle_what_is_ambiguous(tmp_path):
    model = em.Model(em.Gaussian("вес"), em.Gaussian("2020"))
    path = saved(tmp_path, "вес;2020\n1.234;-9\n".encode("cp1251"))
    options = {"encoding": "cp1251", "decimal": ",", "missing": ["-9"], "header": True}
    np.testing.assert_equal(em.read_data(path, model, **options), {"вес": 1234, "2020": np.nan})


@pytest.mark.parametrize(
    "content",
    [
        "0,1,0\n1,,1\n",
        "Bits\n0,1,0\n1,?,1\n",
        "# made today\n0  1 0\n1 nan 1\n",
        "0,1,2\n0,1,0\n1,,1",
    ],
)
def test_columns_with_no_names_match_in_order(content, tmp_path):
    values = em.read_data(saved(tmp_path, content), em.rbm(3, 1))
    np.testing.assert_equal(values, {"v": [[0, 1, 0], [1, np.nan, 1]]})


@pytest.mark.parametrize(
    ("content", "n_rows"),
    [
        ("2019,2020,2021\n5,7,8\n3,1,4\n", 2),
        ("nm,400.5,401,401.5\na,5,7,8\nb,3,1,4\n", 2),
        ("1,2,3\n4,5,6\n", 2),
        ("1,2,3\n1,5,3\n", 2),
        ("0,1,2\n1,1,0\n0,1,2\n", 3),
        ("5.1,3.5,setosa\n4.9,3,setosa\n", 2),
    ],
)
def test_a_row_of_numbers_is_a_header_only_if_it_counts(content, n_rows, tmp_path):
    assert open_data(saved(tmp_path, content), Options()).n_rows == n_rows


def test_gzip_is_unpacked_within_the_limit(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert_is_the_table(em.read_data(saved(tmp_path, packed, "a.CSV.GZ"), MODEL))
    with pytest.raises(em.FormatError, match="is damaged"):
        em.read_data(saved(tmp_path, packed[:-9], "a.csv.gz"), MODEL)
    with pytest.raises(em.FormatError, match="limit of 600 bytes"):
        contents.read_bytes(saved(tmp_path, packed, "a.csv.gz"), most_bytes=600)


def test_rows_far_below_the_header_are_read_and_filled_alike(tmp_path):
    top, model = "name, x\n" + "a, 1.5\n" * 300, em.Model(em.Gaussian("x"))
    rest = '"b,\nc", \n\n# note\n"d, e", \ng, 2.5,\n'
    content, _ = filled(saved(tmp_path, top + rest), model, 7)
    assert content.decode() == top + rest.replace(", \n", ", 7.0\n")


def test_a_column_with_many_distinct_cells(tmp_path):
    x = np.random.default_rng(0).normal(size=70_000).round(5)
    path = saved(tmp_path, "x\n" + "\n".join(map(str, x)))
    assert (em.read_data(path, em.Model(em.Gaussian("x")))["x"][:, 0] == x).all()
