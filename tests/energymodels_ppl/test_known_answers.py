"""Programs whose answers come from another library, a classical algorithm or a closed form."""

import functools
import warnings

import networkx
import numpy as np
import pytest
from scipy import special, stats

import energymodels as em
import energymodels_ppl as ppl


@functools.cache
def example_network(name):
    from pgmpy.utils import get_example_model

    return get_example_model(name)


@ppl.program
def network(source):
    values = {}
    for name in networkx.topological_sort(source):
        cpd = source.get_cpds(name)
        table = ppl.array(np.moveaxis(cpd.values, 0, -1))
        probs = table[tuple(values[parent] for parent in cpd.variables[1:])]
        values[name] = ppl.sample(name, ppl.Categorical(probs, states=cpd.state_names[name]))


@pytest.mark.parametrize(
    ("name", "evidence", "intervention"),
    [
        ("asia", {}, {}),
        ("asia", {"xray": "yes", "dysp": "no", "asia": "yes"}, {}),
        ("asia", {"dysp": "yes"}, {"lung": "yes"}),
        ("alarm", {"HRBP": "HIGH", "BP": "LOW", "SAO2": "LOW", "EXPCO2": "ZERO"}, {}),
    ],
)
def test_networks_agree_with_pgmpy(name, evidence, intervention):
    pytest.importorskip("pgmpy")
    with warnings.catch_warnings(action="ignore"):
        from pgmpy.inference import VariableElimination

        source = example_network(name)
    model = ppl.do(ppl.condition(network, evidence), intervention)(source)
    found, oracle = em.marginals(model), VariableElimination(source.do(list(intervention)))
    for variable in set(source) - evidence.keys() - intervention.keys():
        expected = oracle.query([variable], evidence | intervention, show_progress=False)
        np.testing.assert_allclose(found[variable].value, expected.values, atol=1e-7)
    if evidence and not intervention:
        joint = oracle.query(list(evidence), show_progress=False).get_value(**evidence)
        assert ppl.log_evidence(model).value == pytest.approx(np.log(joint), abs=1e-6)


def forward_backward(initial, transition, likelihoods):
    forward, backward, log_evidence = [], [np.ones(len(initial))], 0.0
    for likelihood in likelihoods:
        weights = (forward[-1] @ transition if forward else initial) * likelihood
        log_evidence += np.log(weights.sum())
        forward.append(weights / weights.sum())
    for likelihood in likelihoods[:0:-1]:
        weights = transition @ (likelihood * backward[-1])
        backward.append(weights / weights.sum())
    joint = np.array(forward) * backward[::-1]
    return joint / joint.sum(axis=1, keepdims=True), log_evidence


INITIAL = np.array([0.6, 0.4, 0.0])
TRANSITION = np.array([[0.8, 0.2, 0.0], [0.1, 0.6, 0.3], [0.3, 0.1, 0.6]])
EMISSION = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.2, 0.3, 0.4], [0.25, 0.5, 0.25, 0.0]])
MEANS, SCALES = np.array([0.5, 2.0, 3.5]), np.array([0.5, 1.0, 2.0])
EMISSIONS = {
    "categorical": (
        lambda z: ppl.Categorical(ppl.array(EMISSION)[z]),
        lambda y: EMISSION.T[y[:, 0]],
    ),
    "normal": (
        lambda z: ppl.Normal(ppl.array(MEANS)[z], ppl.array(SCALES)[z]),
        stats.norm(MEANS, SCALES).pdf,
    ),
    "poisson": (lambda z: ppl.Poisson(ppl.array(MEANS)[z]), stats.poisson(MEANS).pmf),
}


@pytest.mark.parametrize("kind", EMISSIONS)
def test_hidden_markov_model_agrees_with_forward_backward(kind):
    emission, likelihood = EMISSIONS[kind]
    y = np.random.default_rng(0).integers(4, size=200)
    is_missing = (np.arange(200) % 7 == 3) & (kind != "normal")

    @ppl.program
    def chain():
        z = ppl.sample("z", ppl.MarkovChain(INITIAL, TRANSITION, len(y)))
        ppl.observe("y", emission(z), np.where(is_missing, np.nan, y))

    likelihoods = np.where(is_missing[:, None], 1, likelihood(y[:, None]))
    posterior, log_evidence = forward_backward(INITIAL, TRANSITION, likelihoods)
    found = em.marginals(chain())["z"]
    assert found.exact
    np.testing.assert_allclose(found.value, posterior, atol=1e-10)
    assert ppl.log_evidence(chain()).value == pytest.approx(log_evidence, abs=1e-8)


def test_hidden_markov_model_as_a_loop():
    y = np.random.default_rng(1).integers(4, size=30)

    @ppl.program
    def chain():
        probs = INITIAL
        for t, seen in enumerate(y):
            z = ppl.sample(f"z{t}", ppl.Categorical(probs))
            ppl.observe(f"y{t}", ppl.Categorical(ppl.take(EMISSION, z)), seen)
            probs = ppl.take(TRANSITION, z)

    posterior, log_evidence = forward_backward(INITIAL, TRANSITION, EMISSION.T[y])
    found = em.marginals(chain())
    np.testing.assert_allclose([found[f"z{t}"].value for t in range(30)], posterior, atol=1e-10)
    assert em.log_partition(chain()).value == pytest.approx(log_evidence, abs=1e-9)


def test_missing_count_with_a_huge_rate_says_nothing():
    @ppl.program
    def growth():
        slope = ppl.sample("slope", ppl.Normal())
        ppl.observe("counts", ppl.Poisson(ppl.exp(slope * np.array([1, 10]))), [3, np.nan])

    expected = stats.norm.logpdf(1) + stats.poisson(np.e).logpmf(3)
    assert em.log_partition(growth(), given={"slope": 1}).value == pytest.approx(expected)


def test_conjugate_normal():
    y = np.array([2.1, np.nan, 3.3, 2.6, 1.9])

    @ppl.program
    def location():
        ppl.observe("y", ppl.Normal(ppl.sample("mu", ppl.Normal(1, 2)), 0.5), y)

    model, seen = location(), y[~np.isnan(y)]
    variance = 1 / (1 / 2**2 + len(seen) / 0.5**2)
    mean = variance * (1 / 2**2 + seen.sum() / 0.5**2)
    mu, found = model.groups["mu"], em.marginals(model)
    assert (found["mu"].value, found["y"].value[1]) == pytest.approx((mean, mean), abs=1e-12)
    assert em.moments(model, mu, mu).value == pytest.approx(mean**2 + variance, abs=1e-12)
    expected = stats.multivariate_normal(np.ones(4), 4 + 0.25 * np.eye(4)).logpdf(seen)
    assert ppl.log_evidence(model).value == pytest.approx(expected, abs=1e-10)


def test_linear_regression_with_group_effects():
    rng = np.random.default_rng(0)
    x, y, group = rng.normal(size=(400, 20)), rng.normal(size=400), rng.integers(3, size=400)

    @ppl.program
    def regression():
        slopes = ppl.sample("slopes", ppl.Normal(0, 2), shape=20)
        shifts = ppl.sample("shifts", ppl.Normal(0, 2), shape=3)
        ppl.observe("y", ppl.Normal(x @ slopes + shifts[group], 0.7), y)

    design = np.hstack([x, np.eye(3)[group]])
    mean = np.linalg.solve(design.T @ design + np.eye(23) * 0.7**2 / 4, design.T @ y)
    found = em.marginals(regression())
    np.testing.assert_allclose(np.append(found["slopes"].value, found["shifts"].value), mean)
    marginal = stats.multivariate_normal(cov=4 * design @ design.T + 0.7**2 * np.eye(400))
    assert ppl.log_evidence(regression()).value == pytest.approx(marginal.logpdf(y))


def test_mixture_with_random_means():
    y, weights, scales = np.array([-1.0, 0.4, 2.2]), np.array([0.3, 0.7]), np.array([0.5, 1.5])

    @ppl.program
    def mixture():
        means = ppl.sample("means", ppl.Normal([-1, 1], 2))
        z = ppl.sample("z", ppl.Categorical(weights), shape=3)
        ppl.observe("y", ppl.Normal(means[z], ppl.take(scales, z)), y)

    total = 0.0
    for z in map(np.array, np.ndindex(2, 2, 2)):
        covariance = 4 * (z[:, None] == z) + np.diag(scales[z] ** 2)
        total += weights[z].prod() * stats.multivariate_normal(2 * z - 1, covariance).pdf(y)
    assert ppl.log_evidence(mixture()).value == pytest.approx(np.log(total))
    assert em.log_partition(mixture().given(None)).value == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("a", [2.0, 0.1])
def test_beta_binomial(a):
    @ppl.program
    def coin():
        ppl.observe("heads", ppl.Binomial(4, ppl.sample("p", ppl.Beta(a, a))), 4)

    draws = ppl.posterior(coin(), 2000, sampler=em.Gibbs(), thin=5, seed=0)["p"]
    assert np.mean(draws < 0.9) == pytest.approx(stats.beta(a + 4, a).cdf(0.9), abs=0.015)
    evidence = ppl.log_evidence(coin(), seed=0)
    assert abs(evidence.value - stats.betabinom(4, a, a).logpmf(4)) < 4 * evidence.stderr < 0.3


def test_dirichlet_categorical():
    alpha, counts = np.array([0.3, 2.0, 1.0]), np.array([0, 3, 6])

    @ppl.program
    def die():
        probs = ppl.sample("probs", ppl.Dirichlet(alpha))
        ppl.observe("throws", ppl.Categorical(probs), np.repeat(range(3), counts))

    draws = ppl.posterior(die(), 2000, sampler=em.Gibbs(), seed=0)["probs"]
    np.testing.assert_allclose(
        draws.mean((0, 1)), stats.dirichlet(alpha + counts).mean(), atol=0.006
    )
    expected = np.log(special.poch(alpha, counts).prod() / special.poch(alpha.sum(), 9))
    evidence = ppl.log_evidence(die(), seed=0)
    assert abs(evidence.value - expected) < 4 * evidence.stderr < 0.3


@pytest.mark.parametrize(
    ("ours", "theirs", "values"),
    [
        (lambda: ppl.Beta(2, 3), stats.beta(2, 3).logpdf, [0.1, 0.7]),
        (lambda: ppl.Beta(0.1, 0.1), stats.beta(0.1, 0.1).logpdf, [0.1, 0.7]),
        (lambda: ppl.Dirichlet([0.3, 2, 1]), stats.dirichlet([0.3, 2, 1]).logpdf, [0.1, 0.7, 0.2]),
        (lambda: ppl.HalfNormal(2), stats.halfnorm(0, 2).logpdf, [0.1, 3.0]),
        (lambda: ppl.Uniform(-1, 4), stats.uniform(-1, 5).logpdf, [0.1, 3.0]),
        (lambda: ppl.Binomial([3, 200], 0.3), stats.binom([3, 200], 0.3).logpmf, [2, 50]),
        (lambda: ppl.Binomial(2, logits=[-np.inf, 0]), stats.binom(2, [0, 0.5]).logpmf, [0, 1]),
        (lambda: ppl.Poisson(1e5), stats.poisson(1e5).logpmf, [100_300, 99_000]),
    ],
)
def test_densities_and_draws_agree_with_scipy(ours, theirs, values):
    model, expected = ppl.program(lambda: ppl.observe("x", ours(), values))(), theirs(values)
    assert ppl.log_evidence(model).value == pytest.approx(np.sum(expected), abs=1e-7)
    np.testing.assert_allclose(ours().log_prob(values).evaluate({})[0], expected)
    draws, frozen = ppl.prior_predictive(model, 4000, seed=0)["x"][0], theirs.__self__
    assert (np.abs(draws.mean(axis=0) - frozen.mean()) <= 4 * np.sqrt(frozen.var() / 4000)).all()
