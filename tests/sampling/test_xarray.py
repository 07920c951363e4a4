import numpy as np
import pytest

import energymodels as em

xarray = pytest.importorskip("xarray")


@pytest.fixture(scope="module")
def samples():
    groups = [
        em.Spin("s", 3, bias=[0.0, 1.0, -1.0], labels=[(0, 1), "1", 1]),
        em.Binary("b", (2, 2), labels=list("wxyz")),
        em.Gaussian("g", bias=2.0),
        em.Categorical("base", 2, states=list("ACG"), bias=np.log([0.7, 0.2, 0.1])),
        em.Categorical("stars", states=[5, 1]),
        em.Categorical("answer", states=[True, False]),
    ]
    return em.sample(em.Model(*groups), 250, n_chains=4, seed=0)


def test_values_and_labels_are_kept(samples):
    dataset = samples.to_xarray()
    assert list(dataset) == list(samples)
    for name in ["s", "b", "g", "stars"]:
        np.testing.assert_array_equal(dataset[name], samples[name])
    assert dataset["b"].dims == ("chain", "draw", "b_dim_0", "b_dim_1")
    assert dataset["b"].attrs["labels"] == list("wxyz")
    assert dataset["s_dim_0"].values.tolist() == ["(0, 1)", "'1'", "1"]
    np.testing.assert_array_equal(
        np.array(dataset["base"].states)[dataset["base"]], samples["base"]
    )


def test_the_dataset_is_a_copy(samples):
    samples.to_xarray("s")["s"].values[:] = 0
    assert np.abs(samples["s"]).all()


def test_the_dataset_can_be_saved(samples, tmp_path):
    dataset = samples.to_xarray(one_hot=True)
    pytest.importorskip("h5netcdf")
    dataset.to_netcdf(tmp_path / "draws.nc")
    xarray.testing.assert_equal(xarray.load_dataset(tmp_path / "draws.nc"), dataset)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_summarises_it(samples):
    arviz = pytest.importorskip("arviz")
    table = arviz.summary(samples.to_xarray(), round_to=6)
    assert len(table) == 12
    assert table.loc["g", "mean"] == pytest.approx(samples["g"].mean(), abs=1e-5)
    assert table.loc["s['1']", "mean"] == pytest.approx(np.tanh(1), abs=0.07)
    table = arviz.summary(samples.to_xarray("base", one_hot=True), round_to=6)
    assert table.loc["base[1, A]", "mean"] == pytest.approx(0.7, abs=0.05)


def test_mistakes_are_named(samples):
    with pytest.raises(ValueError, match="did you mean 'base'"):
        samples.to_xarray(["bases"])
    with pytest.raises(ValueError, match="'chain' has the name of one of the dataset's coord"):
        em.sample(em.Model(em.Spin("chain", 2)), 5, seed=0).to_xarray()
    with pytest.raises(ValueError, match="keep_draws=True"):
        em.sample(em.Model(em.Spin("s", 2)), 5, keep_draws=False, seed=0).to_xarray()
