import numpy as np
import pytest

import energymodels as em


@pytest.mark.parametrize("shared", [False, True])
def test_the_energy_is_a_sum_over_windows(shared):
    rng, v = np.random.default_rng(0), em.Gaussian("v", (5, 7, 2))
    model = em.receptive_fields(v, "h", (2, 3), stride=(3, 2), n_maps=4, shared=shared)
    assert model.groups["h"].shape == (2, 3, 4)
    shape = model.parameters["v-h.weight"].shape
    assert shape == ((4, 2, 3, 2) if shared else (2, 3, 4, 2, 3, 2))
    weight = rng.normal(size=shape)
    x, h = rng.normal(size=(5, 7, 2)), rng.integers(2, size=(2, 3, 4))
    by_position = np.broadcast_to(weight, (2, 3, 4, 2, 3, 2))
    expected = (x**2).sum() / 2 - sum(
        h[i, j, m] * (by_position[i, j, m] * x[3 * i : 3 * i + 2, 2 * j : 2 * j + 3]).sum()
        for i, j, m in np.ndindex(2, 3, 4)
    )
    found = model.with_parameters({"v-h.weight": weight}).energy({"v": x, "h": h})
    assert found == pytest.approx(expected)


def test_layers_stack_into_a_deep_machine():
    first = em.receptive_fields(em.Spin("v", (8, 8)), "h", 3, n_maps=2, kind=em.Spin)
    deep = first + em.receptive_fields(first.groups["h"], "g", 2, stride=2, shared=True)
    assert (deep.family, deep.parameters["h-g.weight"].shape) == ("dbm", (1, 2, 2, 2))


def test_a_convolution_learns_a_motif():
    rng = np.random.default_rng(0)
    data = (rng.random((600, 6)) < 0.3).repeat(2, axis=1)
    model = em.receptive_fields(em.Binary("v", 12), "h", 2, stride=2, n_maps=2, shared=True)
    trained = em.fit(model, data[:500], epochs=200, seed=0).model
    assert em.log_likelihood(trained, data[500:]).value > -5  # Independent units get −7.3.


@pytest.mark.parametrize(
    ("options", "message"),
    [({"size": 9}, "size is 9"), ({"size": (2, 2, 2)}, "fits in"), ({"stride": (1,)}, "stride is")],
)
def test_a_window_that_does_not_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        em.receptive_fields(em.Binary("v", (8, 8)), "h", **{"size": 2, **options})
