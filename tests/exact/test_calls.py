"""Function terms on models that are too large for the oracle, against closed forms."""

import itertools

import numpy as np
import pytest
from scipy import special

import energymodels as em
from energymodels.testing.formulas import at_most, blend, saturation


def saturated(total):
    return 4 / (2 + (total - 0.5) ** 2)


def test_a_count_of_free_and_given_bits():
    """The clique is so wide that the model's own graph holds only a ring through it."""
    x = em.Binary("x", 300, bias=0.3)
    model = em.Model(saturation(em.Sum(x), weight=1.0), at_most(em.Sum(x), bound=9))
    given = np.zeros((3, 300))
    given[:, ::25], given[1, 1:4], given[2, 1:11] = np.nan, 1, 1
    k, n_on = np.arange(13), np.array([[0], [3]])
    weights = special.comb(12, k) * np.exp(0.3 * (k + n_on) - saturated(k + n_on)) * (k + n_on <= 9)
    found = em.log_partition(model, given={"x": given[:2]}, method="exact")
    assert found.value == pytest.approx(np.log(weights.sum(axis=1)))
    with pytest.raises(em.ImpossibleError, match="row 2"):
        em.marginals(model, given={"x": given}, method="exact")


def test_sums_of_hidden_units_under_many_given_ones():
    rng = np.random.default_rng(0)
    weight, data = rng.normal(0, 0.2, (784, 10)), rng.integers(2, size=(200, 784))
    v, h = em.Binary("v", 784), em.Binary("h", 10, hidden=True)
    model = em.Model(em.Coupling(v, h, weight), saturation(em.Sum(h, weight), weight=1.0))
    fields = np.array(list(itertools.product([0, 1], repeat=10))) @ weight.T
    expected = special.logsumexp(data @ fields.T - saturated(fields).sum(axis=1), axis=1)
    found = em.log_partition(model, given={"v": data})
    assert found.exact
    assert found.value == pytest.approx(expected)


def test_a_long_chain_with_real_observations():
    rng = np.random.default_rng(0)
    z, y = em.Categorical("z", 500, states=3), em.Input("y", 500)
    steps, seen = rng.normal(size=(3, 3)), rng.normal(size=(2, 500))
    model = em.Model(em.Table(z[:-1], z[1:], energy=steps), blend(z, y, weight=1.0, slant=0.0))
    emissions = -np.tanh((np.arange(3) - 0.5) * seen.T[..., None])
    forward = emissions[0]
    for emission in emissions[1:]:
        forward = special.logsumexp(forward[..., None] - steps, axis=1) + emission
    found = em.log_partition(model, given={"y": seen})
    assert found.method == "variable elimination of width 1"
    assert found.value == pytest.approx(special.logsumexp(forward, axis=1))


@pytest.mark.parametrize(
    ("units", "message"),
    [
        (em.Binary("x", 10_000), r"enumeration of 2\^10,000 states"),
        (em.Gaussian("x", 2), r"an integral over x\[0\], x\[1\] with no closed form"),
    ],
)
def test_what_cannot_be_solved_is_refused(units, message):
    with pytest.raises(em.TooCostlyError, match=message):
        em.log_partition(em.Model(saturation(em.Sum(units), weight=1.0)), method="exact")
