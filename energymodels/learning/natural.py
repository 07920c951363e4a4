"""Natural gradients, for small machines with Gaussian units whose scales are learned.

As a scale shrinks, the weights and biases around it must grow as 1/σ², along a ridge too narrow
for Adam to follow. Dividing the gradient by the Fisher matrix makes that ridge a straight road.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from energymodels.engine.backend import Step, Training
from energymodels.engine.cpu_backend import CpuBackend
from energymodels.engine.tape import issued
from energymodels.learning.optimizers import SGD, Adam
from energymodels.learning.preparation import prepare
from energymodels.learning.problem import Problem
from energymodels.learning.quasi_newton import bias_shifts, link_matrix
from energymodels.learning.rule import Learner
from energymodels.learning.rules import PCD
from energymodels.learning.runaway import RunawayError
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["NaturalPCD", "suits_natural_gradient"]

_MOST_ENTRIES = 600
# The Fisher matrix is a mean over about this many batches, and gets this much on its diagonal.
_MEMORY, _DAMPING = 5, 0.02
# No step has a greater KL divergence than this, or changes an entry by more than this share.
_MOST_KL, _MOST_CHANGE = 0.1, 0.3
# One bimodal column pulls on small weights only as their cube, so they start this much larger.
_BOLDNESS = 8.0


@dataclass(frozen=True)
class NaturalPCD(PCD):
    """PCD whose steps are θ ← θ + rate·F⁻¹·gradient, for the Fisher matrix F.

    Its weight decay is on log(1 + W²)/2, which spares the large weights of narrow clusters. It
    takes couplings and products, and `em.SGD(rate, momentum=0)` with a rate below 1.

    >>> import energymodels as em
    >>> machine = em.Model(em.Coupling(em.Gaussian("x", 1), em.Binary("h", 2, hidden=True)))
    >>> "NaturalPCD" in machine.explain()
    True
    """

    most_steps, decay_factor = np.inf, 0.2

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        if not _is_linear(problem.model):
            raise ValueError(f"{self!r} takes no tables or function terms; use em.PCD(k)")
        layout = problem.model.layout
        # Between real units, large weights could not be normalised.
        return prepare(problem, rng, 1 if layout.is_unbounded[layout.hidden].any() else _BOLDNESS)

    def learner(self, problem: Problem, rng: np.random.Generator) -> Learner:
        return super().learner(problem._replace(backend=_NaturalBackend), rng)

    def optimizer(self, problem: Problem) -> SGD | Adam:
        return SGD(0.5, momentum=0)

    def seconds(self, problem: Problem) -> float:
        count = np.count_nonzero(problem.scales)
        return super().seconds(problem) + 4e-4 + 3e-6 * count + 1.5e-8 * count**2


def suits_natural_gradient(model: Model) -> bool:
    scales = (model.parameter_names(g).get("scale") for g in model.groups.values() if not g.hidden)
    learns_scales = any(name and name not in model.fixed for name in scales)
    is_small = len(model.polynomial.is_scale) <= _MOST_ENTRIES
    return learns_scales and is_small and _is_linear(model) and model.family in ("rbm", "dbm")


def _is_linear(model: Model) -> bool:
    polynomial = model.polynomial
    return not (polynomial.tables or polynomial.functions or len(polynomial.computed.entries))


class _NaturalBackend(CpuBackend):
    """Works on w: the entries that move, centered and in natural steps, with −1/2σ² for a σ."""

    def __init__(self, training: Training, rng: np.random.Generator) -> None:
        super().__init__(training, rng)
        model, polynomial, layout = training.model, training.model.polynomial, training.model.layout
        self._polynomial = polynomial
        self._theta = model.parameter_vector()
        links = link_matrix(polynomial)
        reals = layout.first_feature[layout.n_states == 0]
        self._exact_squares = reals[~layout.hidden[layout.unit_of[reals]]]

        start, scales = training.start.astype(np.float64), training.scales.astype(np.float64)
        widest = links[reals + 1].multiply(start[:, reals].var(axis=0)[:, None]).max(axis=0)
        scales[polynomial.is_scale] /= np.maximum(widest.toarray().ravel(), 1e-30)[
            polynomial.is_scale
        ]
        self._moving = np.flatnonzero((scales > 0) & (abs(links).sum(axis=0) > 0))
        self._scales, self._decays = scales[self._moving], training.decays[self._moving]

        self._shifts = bias_shifts(model, training.biases, start.mean(axis=0))
        directions = (sparse.eye_array(len(self._theta)) - self._shifts).tocsc()[:, self._moving]
        self._directions = directions.multiply(self._scales).tocsr()
        self._by_coefficient = (links @ self._directions).T.tocsr()
        self._fisher, self._count = np.zeros((len(self._moving),) * 2), np.zeros((), np.int64)

    @issued
    def update(self, threaded: bool) -> bool:
        from scipy import linalg

        step = Step._make(self._intake.step)
        statistics, shares = self._row_statistics()
        if not np.isfinite(statistics).all():
            return False
        linked = self._polynomial.linked(self._theta)
        w = (linked + self._shifts @ linked)[self._moving] / self._scales
        stiffness = self._decays * (step.decay / (1 + w**2) + step.l1 / (np.abs(w) + 1e-3))
        gradient = statistics @ shares - stiffness * w

        masses = np.abs(shares) / np.abs(shares).sum()
        spread = (statistics - (statistics @ masses)[:, None]) * np.sqrt(masses)
        latest = spread @ spread.T
        # Earlier batches alone, since the matrix must not share its noise with the gradient.
        fisher = self._fisher if self._count else latest
        matrix = fisher + np.diag(stiffness + _DAMPING / (1 + w**2))
        try:
            change = linalg.cho_solve(linalg.cho_factor(matrix, check_finite=False), gradient)
        except linalg.LinAlgError:
            return False
        self._count += 1
        self._fisher += (latest - self._fisher) / min(int(self._count), _MEMORY)

        sizes = np.where(self._polynomial.is_scale[self._moving], np.abs(w), np.hypot(1, w))
        excess = max(
            np.sqrt(change @ latest @ change / (2 * _MOST_KL)),
            np.abs(change / sizes).max() / _MOST_CHANGE,
        )
        change *= step.rate / max(excess / 2, 1)
        self._move(linked + self._directions @ change)
        return bool(np.isfinite(change).all())

    def parameters(self) -> Array:
        return self._theta.copy()

    def _arrays(self) -> dict[str, Array]:
        return super()._arrays() | {
            "theta": self._theta,
            "fisher": self._fisher,
            "count": self._count,
        }

    def _row_statistics(self) -> tuple[Array, Array]:
        """∂(−E)/∂w as (entry, row), and each row's signed share of the gradient."""
        polynomial, (rows, shares) = self._polynomial, self._statistics.used_rows()
        features = rows.T[self._plan.position].astype(np.float64)
        # Far from 0, float32's x² has lost the variance.
        features[self._exact_squares + 1] = features[self._exact_squares] ** 2
        values = np.zeros((polynomial.n_coefficients, len(rows)))
        values[: len(features)] = features
        for order, members in polynomial.monomials.items():
            values[polynomial.spans[order]] = features[members.T].prod(axis=0)
        statistics = self._by_coefficient @ values
        return statistics - statistics[:, :1], shares.astype(np.float64)

    def _move(self, linked: Array) -> None:
        sigmas = self._moving[self._polynomial.is_scale[self._moving]]
        with np.errstate(invalid="ignore"):
            linked[sigmas] = np.sqrt(-0.5 / linked[sigmas])
        self._theta[self._moving] = linked[self._moving]
        try:
            self._weights[...] = self._plan.bind(self._polynomial.coefficients(self._theta))
        except ValueError as error:
            raise RunawayError(str(error)) from None
