"""exp(a·x + b·x²) between two bounds, in every regime, against a fine grid."""

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose
from scipy import integrate, stats

import energymodels as em
from energymodels.engine.chains import Chains
from energymodels.engine.plan import plan_for
from energymodels.inference.descent import report

# The bounds, a and b, and a window that holds all the weight.
REGIMES = {
    "half a bell": (0, inf, 0, -0.5, 0, 12),
    "mostly inside": (0, inf, 1, -0.5, 0, 12),
    "far inside": (0, inf, 300, -0.5, 288, 312),
    "near tail": (0, inf, -3, -0.5, 0, 10),
    "far tail": (0, inf, -1e4, -0.5, 0, 4e-3),
    "below a bound": (-inf, 2, 9, -2, -4, 2),
    "uniform": (0.1, 0.7, 0, 0, 0.1, 0.7),
    "gentle slope": (0, 1, 0.2, 0, 0, 1),
    "steep slope": (0, 1, 300, 0, 0.85, 1),
    "all but straight": (2, 3, 1, -1e-9, 2, 3),
    "narrow bell": (-1, 1, 1, -900, -0.25, 0.25),
    "cut bell": (-1, 1, 0.5, -1, -1, 1),
    "valley": (-1, 2, -3, 4, -1, 2),
    "deep valley": (-1, 1, 0.5, 90, -1, 1),
    "half a valley": (0, 1, -6, 3, 0, 1),
}
every_regime = pytest.mark.parametrize("regime", REGIMES.values(), ids=REGIMES)


class Reference:
    def __init__(self, regime, size):
        lower, upper, a, b, *window = regime
        self.field, self.x = np.array([a, b], float), np.linspace(*window, 200_001)
        log_weights = self.x * (a + b * self.x)
        weights = np.exp(log_weights - log_weights.max())
        total, *moments = (integrate.simpson(weights * self.x**k, x=self.x) for k in range(3))
        self.log_normaliser, self.mean = np.log(total) + log_weights.max(), moments / total
        self.below = integrate.cumulative_trapezoid(weights, self.x, initial=0) / total
        self.top = log_weights.max()
        scale = {"scale": (-2 * b) ** -0.5} if upper - lower == inf else {}
        self.group = x = em.Bounded("x", size, bias=a, lower=lower, upper=upper, **scale)
        self.model = em.Model(x) if scale else em.Model(em.Product(x, x, weight=b))

    def assert_drawn(self, x):
        assert (self.group.support[0] < x).all()
        assert (x < self.group.support[1]).all()
        assert stats.kstest(x.ravel(), lambda x: np.interp(x, self.x, self.below)).pvalue > 1e-4


@every_regime
def test_float64_mathematics(regime):
    truth = Reference(regime, 1)
    group, field = truth.group, truth.field
    assert_allclose(group.log_normaliser(field), truth.log_normaliser, 1e-10, 1e-10)
    assert_allclose(group.mean(field), truth.mean, 1e-9)
    assert_allclose(group.statistics(group.mode(field)) @ field, truth.top, atol=1e-6)
    truth.assert_drawn(group.draw(np.tile(field, (50_000, 1)), np.random.default_rng(0)))


@every_regime
@pytest.mark.parametrize("lanes", [1, 32])
def test_compiled_kernels(regime, lanes):
    truth, tuning, rng = Reference(regime, 1001), em.Tuning(lanes=lanes), np.random.default_rng(0)
    model, start = truth.model, truth.group.draw(np.tile(truth.field, (50, 1001, 1)), rng)
    truth.assert_drawn(em.sample(model, 20, sampler=em.Gibbs(tuning), n_chains=5, seed=0)["x"])
    moved = em.sample(model, 1, sampler=em.Metropolis(tuning), warmup=9, init={"x": start}, seed=0)
    truth.assert_drawn(moved["x"])
    assert (moved["x"][:, 0] != start.astype(np.float32)).mean() > 0.5

    plan = plan_for(model, tuning)
    chains = Chains(plan, plan.weights(model), 1, rng)
    spread = np.sqrt(truth.mean[1] - truth.mean[0] ** 2)
    assert_allclose(report(chains, "mean")[0, :2], truth.mean, 2e-4, 2e-4 * spread**2)
    assert_allclose(report(chains, "mode")[0, :2] @ truth.field, truth.top, 1e-6, 1e-6)


def test_draws_do_not_depend_on_the_threads():
    v, h = em.Rectified("v", 45), em.Bounded("h", 70)
    model = em.Model(em.Coupling(v, h, np.random.default_rng(0).normal(0, 0.3, (45, 70))))
    draws = []
    for n_threads in (1, 2):
        with em.threads(n_threads):
            draws.append(em.sample(model, 2, sampler=em.Gibbs(), n_chains=300, seed=0)["v"])
    assert np.array_equal(*draws)
