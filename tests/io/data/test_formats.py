"""Parquet, arrays, IDX and FASTA."""

import gzip
import io
import struct
import tracemalloc
import zipfile
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import sparse

import energymodels as em
from tests.io.data import tables
from tests.io.data.tables import filled, saved

BITS = np.array([[0, 1, 0], [1, 1, 0]], np.uint8)
FASTA = ">Xa first\r\nAC-x\r\nGT\r\n>b\r\nAN.TGA\r\n"


def test_parquet_keeps_its_types_and_known_cells(tmp_path):
    columns = {
        "id": pa.array([2**62 + row for row in range(24)]),
        "Mass (g)": pa.array(map(int, tables.MASS), pa.int16()),
        "length": pa.array(
            [None if x != x else Decimal(x) for x in tables.LENGTH], pa.decimal128(6, 1)
        ),
        "café": pa.array(tables.PLACES).dictionary_encode(),
        "nests": pa.array([nests == "yes" for nests in tables.NESTS]),
        "lists": pa.array([[row] for row in range(24)]),
    }
    parquet.write_table(table := pa.table(columns), path := tmp_path / "a.parquet")
    tables.assert_is_the_table(em.read_data(path, tables.MODEL))
    assert list(em.from_table(path, hidden=0).groups) == ["numbers", "café", "nests"]
    after, expected = (
        parquet.read_table(io.BytesIO(filled(path, tables.MODEL)[0])),
        table.to_pydict(),
    )
    expected["length"][2], expected["café"][4] = Decimal("-1234.6"), "Bern, BE"
    assert (after.to_pydict(), after.schema.types) == (expected, table.schema.types)


def test_arrays_in_each_container(tmp_path):
    np.save(tmp_path / "a.npy", BITS)
    np.savez(tmp_path / "a.npz", train=BITS, test=BITS[:1])
    sparse.save_npz(tmp_path / "sparse.npz", sparse.coo_array(BITS))
    saved(
        tmp_path,
        gzip.compress(struct.pack(">4B2I", 0, 0, 8, 2, 2, 3) + bytes(BITS)),
        "a-idx2-ubyte.gz",
    )
    for name in ["a.npy", "a.npz:train", "sparse.npz", "a-idx2-ubyte.gz"]:
        model = em.from_table(tmp_path / name, hidden=0)
        assert repr(model.groups["v"]) == "Binary('v', 3)"
        values = em.read_data(tmp_path / name, model)["v"]
        np.testing.assert_equal(values.toarray() if sparse.issparse(values) else values, BITS)
    with pytest.raises(em.FormatError, match=r"choose one, as in .*a\.npz:train"):
        em.from_table(tmp_path / "a.npz")
    with pytest.raises(ValueError, match="did you mean 'train'"):
        em.from_table(tmp_path / "a.npz:trian")


def test_grey_images_are_probabilities(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[[0, 51], [102, 0]]], np.uint8))
    values = em.read_data(tmp_path / "a.npy", em.from_table(tmp_path / "a.npy"))
    np.testing.assert_allclose(values["v"], [[[0, 0.2], [0.4, 0]]], rtol=1e-6)


def test_an_array_keeps_its_type_and_shape_when_filled(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.float32([[[0.1], [np.nan]]]), other=[7])
    after = np.load(io.BytesIO(filled(tmp_path / "a.npz", em.Model(em.Gaussian("x", 2)), 3.0)[0]))
    np.testing.assert_equal(dict(after), {"x": np.float32([[[0.1], [3]]]), "other": [7]})


def test_an_alignment_keeps_its_titles_case_and_lines(tmp_path):
    path = saved(tmp_path, FASTA, "a.fasta")
    assert em.from_table(path).groups["sequence"].states == tuple("-ACGT")
    model = em.Model(em.Categorical("s", 6, states=list("GACT-")))
    assert em.read_data(path, model)["s"].tolist() == [[*"AC-", None, *"GT"], ["A", None, *"-TGA"]]
    assert filled(path, model)[0].decode() == FASTA.replace("x", "g").replace("N", "G")


def npy(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": shape}
    )
    return file.getvalue() + bytes(64)


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", npy((10**8, 10)), "is damaged"),
        ("a.npy", npy((8,))[:20], "is damaged"),
        ("a.npy", npy((8,)).replace(b"<f8", b"|O "), "is damaged"),
        ("a.npz", zipped(npy((10**8, 10))), "claims the shape"),
        ("a.npz", zipped(npy((8,)))[:-30], "is damaged"),
        ("a.idx", struct.pack(">4B2I", 0, 0, 14, 2, 10**5, 10**5), "is damaged"),
        ("a.parquet", b"PAR1 and no more", "is damaged"),
        ("a.fasta", ">a\nACD\n>b\nAC\n", "'b' has 2 letters, and the first sequence 3"),
        ("a.fasta", ">a\nAC1\n", "'a' holds '1'"),
        ("a.xlsx", b"PK", "save its sheet as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_in_little_memory(name, content, message, tmp_path):
    tracemalloc.start()
    try:
        with pytest.raises(em.FormatError, match=message):
            em.from_table(saved(tmp_path, content, name))
        assert tracemalloc.get_traced_memory()[1] < 5e7
    finally:
        tracemalloc.stop()
