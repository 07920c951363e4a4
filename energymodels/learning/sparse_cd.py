"""Contrastive divergence on a sparse table, where each row has a model of its own."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from energymodels.engine.backend import Minibatch
from energymodels.inference.sparse_rbm import SparseRbm, arrangement
from energymodels.learning.feed import Subset
from energymodels.learning.gradient_rule import Gradient, GradientRule
from energymodels.learning.optimizers import Adam
from energymodels.learning.problem import Problem, entries_of
from energymodels.learning.quasi_newton import link_matrix
from energymodels.learning.rule import Rule
from energymodels.learning.rules import CD
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.model.sparse_table import SparseRows
from energymodels.numerics.arrays import Array

__all__ = ["SparseCD", "is_sparse"]

# A unit's first bias is as if it also had this many cells with the whole table's mean.
_PRIOR_CELLS = 5
_NOISE = 0.02


@dataclass(frozen=True)
class SparseCD(GradientRule):
    """`CD` with each row's absent units dropped. No chain can persist, since no model is shared."""

    k: int = 1
    score_name: ClassVar[str] = "pseudolikelihood"
    reconstructs: ClassVar[bool] = False

    @classmethod
    def standing_for(cls, rule: Rule | None) -> "SparseCD":
        if rule is None or type(rule) is CD:
            return cls() if rule is None else cls(rule.k)
        raise ValueError(f"rule is {rule!r}; a SparseTable is learned by em.CD(k)")

    def prepare(self, problem: Problem, rng: np.random.Generator) -> Problem:
        model, cells = problem.model, _cells(problem.rows, slice(None))
        rbm = SparseRbm.of(model)
        if not cells.nnz:
            raise ValueError("data has no cells with a value; expected at least one")
        group, statistics = rbm.group, rbm.group.statistics(cells.data)
        sums = rbm.features(cells, statistics).sum(axis=0).reshape(rbm.own.shape)
        counts = np.bincount(cells.indices, minlength=group.size)[:, None]
        means = (sums + _PRIOR_CELLS * statistics.mean(axis=0)) / (counts + _PRIOR_CELLS)
        fields = group.field_for(means, cells.nnz).reshape(*group.shape, group.width)

        names, spread = model.parameter_names(group), 1.0
        start = {names["bias"]: fields[..., group.slots("bias")].reshape(group.param_shape("bias"))}
        if "scale" in names:
            spread, is_new = float(cells.data.std()) or 1.0, names["scale"] in model.unset
            sigma = np.sqrt(-0.5 / fields[..., 1]) if is_new else model.parameters[names["scale"]]
            start = {
                names["scale"]: sigma,
                names["bias"]: means[:, 0].reshape(group.shape) / sigma**2,
            }
        weights = {name for term in model.terms for name in model.parameter_names(term).values()}
        for name in sorted(weights):
            start[name] = rng.normal(0, _NOISE / spread, model.parameters[name].shape)
        model = model.with_parameters({name: x for name, x in start.items() if name in model.unset})
        steps = np.where(entries_of(model, frozenset({names["bias"], *weights})), 1 / spread, 1)
        return problem._replace(model=model, scales=(problem.scales * steps).astype(np.float32))

    def gradient(self, problem: Problem, rng: np.random.Generator) -> Gradient:
        model, polynomial = problem.model, problem.model.polynomial
        n, arranging = model.layout.n_features, polynomial.derived(arrangement)
        links = arranging @ link_matrix(polynomial)
        start = polynomial.linked(model.parameter_vector())
        constants = (arranging @ model.coefficients - links @ start)[:n]

        def gradient(theta: Array, batch: Minibatch) -> Array:
            values = links @ polynomial.linked(theta)
            values[:n] += constants
            rbm = SparseRbm(model.layout, values, np.float32)
            cells, group = _cells(problem.rows, batch.rows), rbm.group
            shares, rows = batch.weights[:, None].astype(np.float32), cells.tocoo().row
            data = chain = rbm.features(cells, group.statistics(cells.data))
            clamped = free = rbm.hidden_fields(data)
            for _ in range(self.k):
                fields = rbm.cell_fields(rows, cells.indices, rbm.hidden_features(free, rng))
                chain = rbm.features(cells, group.statistics(group.draw(fields, rng)))
                free = rbm.hidden_fields(chain)
            clamped, free = (shares * rbm.hidden_features(fields) for fields in (clamped, free))
            values[rbm.visible] = (data - chain).T @ shares[:, 0]
            values[rbm.hidden] = (clamped - free).sum(axis=0)
            both = sparse.vstack([data, chain], format="csr")
            values[n:] = (both.T @ np.vstack([clamped, -free])).ravel()
            slope: Array = links.T @ values
            slope[polynomial.is_scale] /= theta[polynomial.is_scale] ** 3
            return slope

        return gradient

    def score(
        self, problem: Problem, model: Model, rows: Rows, seconds: float, rng: np.random.Generator
    ) -> Array:
        """Σ log p(cell | the row's other cells), which is how `complete` predicts."""
        from scipy import special

        rbm, cells = SparseRbm.of(model), _cells(rows, slice(None))
        statistics, row_of = rbm.group.statistics(cells.data), cells.tocoo().row
        fields, scores = rbm.hidden_fields(rbm.features(cells, statistics)), np.empty(cells.nnz)
        for run in rbm.runs(cells.nnz):
            units = cells.indices[run]
            others = fields[row_of[run]] - np.einsum(
                "ck,ckh->ch", statistics[run], rbm.weights[units]
            )
            _, log_weights, log_step = rbm.conditionals(units, others)
            own = rbm.log_weights(units, others, cells.data[run, None])[:, 0]
            scores[run] = own - special.logsumexp(log_weights, axis=1) - log_step
        return np.bincount(row_of, scores, rows.n_rows)

    def optimizer(self, problem: Problem) -> Adam:
        """The rate suits a row's cells, not the table's width. Momentum spreads rare gradients."""
        n_cells = _cells(problem.rows, slice(None)).nnz / problem.rows.n_rows
        return Adam(float(f"{min(0.03, 0.1 / np.sqrt(n_cells)):.2g}"), momentum=0.9)

    def batch_size(self, n_rows: int) -> int:
        return int(np.clip(n_rows // 32, 128, 1024))

    def seconds(self, problem: Problem) -> float:
        layout, cells = problem.model.layout, _cells(problem.rows, slice(None))
        width = layout.hidden.sum() * problem.rows.visible[0].width
        by_cell = problem.batch_size * cells.nnz / cells.shape[0] * self.k * (4e-7 + 1e-9 * width)
        return float(1e-3 + 2e-8 * len(problem.scales) + by_cell)


def is_sparse(rows: Rows | None) -> bool:
    return is_sparse(rows.whole) if isinstance(rows, Subset) else isinstance(rows, SparseRows)


def _cells(rows: Rows, chosen: Array | slice) -> Any:
    if isinstance(rows, Subset):
        return _cells(rows.whole, rows.chosen[chosen])
    assert isinstance(rows, SparseRows)
    return rows.cells[chosen]
