"""Models large enough that a single chain fills its vectors with units, cliques or states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import energymodels as em
from energymodels.engine.chains import NO_OUTPUTS, Chains
from energymodels.engine.plan import plan_for

both_layouts = pytest.mark.parametrize("lanes", [1, 32])


@em.term(register=False)
def bends(total, other, *, weight):
    return weight * abs(total - 2 * other - 1)


@em.term(register=False, fixed=["y"])
def misses(x, *, y):
    return (x - y) ** 2 / 2


def tables(rng, n_states):
    x, b = em.Categorical("x", 75, states=n_states), em.Spin("b", 75)
    first, second, third = rng.integers(75, size=(3, 90))  # Some cliques hold a unit twice.
    return em.Model(
        em.Table(
            x[first], b[third], x[second], energy=rng.normal(size=(90, n_states, 2, n_states))
        ),
        em.Table(b[first], b[second], b[third], energy=rng.normal(size=(2, 2, 2))),
    )


def sums(rng):
    x, c = em.Binary("x", (70, 9)), em.Count("c", 70, most=3)
    hub = em.Spin("hub", 1)[np.zeros(70, int)]
    weights = rng.normal(size=(2, 70))
    return em.Model(
        bends(em.Sum(x), c, weight=weights[0]), bends(em.Sum(x), hub, weight=weights[1])
    )


def scalars(rng):
    units = [(em.Spin if i % 7 else em.Binary)(f"u{i}") for i in range(80)]
    pairs = zip(units, units[1:], rng.normal(size=79), strict=False)
    return em.Model(*(em.Product(a, b, weight=w) for a, b, w in pairs))


def lattice(rng):
    s, c = em.Spin("s", (9, 45)), em.Categorical("c", (7, 40), states=3)
    sides = [(s[:-1], s[1:]), (s[:, :-1], s[:, 1:]), (s[0, :5], s[5, 20:25])]
    return em.Model(
        *(em.Product(a, b, weight=rng.normal(size=a.shape)) for a, b in sides),
        em.Table(c[:-1], c[1:], energy=rng.normal(size=(6, 40, 3, 3))),
        em.Table(c, s[:7, :40], energy=rng.normal(size=(3, 2))),
    )


def protein(rng, n_states):
    x, weight = em.Categorical("x", 6, states=n_states), rng.normal(size=(6, 6, n_states, n_states))
    return em.Model(em.Coupling(x, x, weight + weight.transpose(1, 0, 3, 2)))


MODELS = {
    **{f"tables-{q}": lambda rng, q=q: tables(rng, q) for q in (3, 21, 33)},
    **{f"protein-{q}": lambda rng, q=q: protein(rng, q) for q in (21, 40)},
    "lattice": lattice,
    "sums": sums,
    "scalars": scalars,
}


@both_layouts
@pytest.mark.parametrize("name", MODELS)
def test_conditional_means_are_those_that_the_energy_implies(name, lanes):
    rng = np.random.default_rng(0)
    model = MODELS[name](rng)
    plan, layout = plan_for(model, em.Tuning(flips=False)), model.layout
    chains = Chains(plan, plan.weights(model), 2, rng, long=True, lanes=lanes)
    assert plan.banding or name != "lattice"
    values = {g.name: rng.choice(g.levels, (2, g.size)) for g in layout.groups}
    chains.write(layout.to_features(values, 2))
    # The last stage reports after the others have moved, from whatever they have cached.
    last = plan.stages[-1]
    for movers in (None, "gibbs"):
        outputs = NO_OUTPUTS._replace(report=np.zeros_like(chains.tiles.state))
        chains.sweep(chains.actions(movers, "mean", moves=lambda s: s is not last), 1, outputs)
        state = {n: x[1] for n, x in layout.to_values(chains.read()).items()}
        found = chains.as_features(outputs.report)[1]
        for unit in last.units if movers else range(0, layout.n_units, 3):
            group = layout.groups[layout.group_of[unit]]
            tried = np.tile(state[group.name].ravel(), (group.n_states, 1))
            tried[:, unit - layout.units[group.name].start] = group.levels
            energies = model.energy(state | {group.name: tried.reshape(-1, *group.shape)})
            chances = np.exp(energies.min() - energies)
            expected = chances @ group.statistics(group.levels) / chances.sum()
            assert_allclose(found[layout.unit_of == unit], expected, atol=2e-5)


@pytest.mark.parametrize("n_states", [21, 40])
def test_a_lone_categorical_unit_is_drawn_by_its_weights(n_states):
    bias = np.random.default_rng(0).normal(size=n_states)
    model, gibbs = em.Model(em.Categorical("x", bias=bias, states=n_states)), em.Tuning(lanes=1)
    draws = em.sample(model, 5000, sampler=em.Gibbs(gibbs), seed=0)["x"].ravel()
    expected = len(draws) * np.exp(bias) / np.exp(bias).sum()
    assert stats.chisquare(np.bincount(draws, minlength=n_states), expected).pvalue > 1e-4


@both_layouts
@pytest.mark.parametrize(("n_units", "n_cliques"), [(75, 2), (2, 75), (1, 6000)])
def test_slice_steps_find_each_units_own_posterior(n_units, n_cliques, lanes):
    rng = np.random.default_rng(0)
    y = rng.normal(size=(n_units, 1)) + rng.normal(size=(n_units, n_cliques))
    x = em.Gaussian("x", n_units)
    model = em.Model(misses(x[np.indices(y.shape)[0]], y=y))
    settings = {"n_chains": 32, "warmup": 10, "sampler": em.Gibbs(em.Tuning(lanes=lanes))}
    draws = em.sample(model, 3 if n_cliques > 100 else 20, thin=4, seed=0, **settings)["x"]
    scores = (draws - y.sum(axis=1) / (n_cliques + 1)) * np.sqrt(n_cliques + 1)
    assert stats.kstest(scores.ravel(), "norm").pvalue > 1e-4
    assert np.abs(scores.mean(axis=(0, 1))).max() < 5 / np.sqrt(scores[..., 0].size)
