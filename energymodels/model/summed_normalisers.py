"""Log-normalisers as functions of weighted sums, for children with too many parents to tabulate."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from energymodels.model.layout import Layout
from energymodels.numerics.arrays import Array, offsets
from energymodels.terms import Calls, Term
from energymodels.terms.evaluator import Operand
from energymodels.terms.formula import Formula
from energymodels.units import Group

__all__ = ["SummedNormalisers"]


class SummedNormalisers(Term):
    """E = Σᵢ A(fieldᵢ), where the fields are `own` (unit, statistic) plus features · `weights`."""

    kind = "normaliser"

    def __init__(self, child: Group, own: Array, weights: Any, layout: Layout) -> None:
        read = np.unique(layout.group_of[layout.unit_of[weights.nonzero()[0]]])
        parents = [layout.groups[index] for index in read] or [child]
        super().__init__(parents)
        self.params, self.shape = {}, (child.size,)
        features = np.concatenate([np.r_[layout.features[group.name]] for group in parents])
        # The formula's arguments are linear in a unit's field: field · spread + extra.
        if child.levels is None:
            formula, spread, extra = _ON_INTERVAL, np.eye(2, 4), np.array([0, 0, *child.support])
            extra = np.clip(extra, -_FAR, _FAR)
        elif child.width == 1:
            formula, spread = _OF_TWO, child.levels[None] @ np.array([[1, -1], [0, 1]])
            extra = np.zeros(2)
        else:
            formula, spread = _OF_MANY, child.statistics(child.levels).T
            extra = np.zeros(child.n_states)
        spreading = sparse.kron(sparse.eye_array(child.size), spread, format="csr")
        constants = sparse.csr_array((own @ spread + extra).reshape(1, -1))
        addends = sparse.vstack([constants, weights[features] @ spreading]).T.tocsr().tocoo()
        sizes = [len(extra)] if formula is _OF_MANY else [1] * len(extra)
        operands = (Operand(is_array=formula is _OF_MANY),) * len(sizes)
        self._calls = Calls(
            formula, operands, offsets(sizes), child.size, addends.row.astype(np.intp),
            addends.col.astype(np.intp) - 1, np.full(addends.nnz, -1), addends.data,
        )  # fmt: skip

    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        return self.energy_of_calls([self._calls], values, params)

    def expand(self, params: Mapping[str, Array]) -> Iterator[Calls]:
        yield self._calls


def _of_two(lower: float, log_odds: float) -> float:
    return lower + max(log_odds, 0.0) + math.log1p(math.exp(-abs(log_odds)))


def _of_many(log_weights: Array) -> float:
    top, total = log_weights.max(), 0.0
    for log_weight in log_weights:
        total += math.exp(log_weight - top)
    return float(top + math.log(total))


def _on_interval(linear: float, square: float, lower: float, upper: float) -> float:
    """log ∫ exp(linear·x + square·x²) dx between two ends, for a square of at most 0."""
    if square == 0:
        drop = abs(linear) * (upper - lower)
        share = -math.expm1(-drop) / drop if drop else 1.0
        return max(linear * lower, linear * upper) + math.log(share * (upper - lower))

    def log_erfc(z: float) -> float:
        if z < 25:
            return math.log(math.erfc(z))
        return -z * z - math.log(z * math.sqrt(math.pi)) + math.log1p(-0.5 / z**2 + 0.75 / z**4)

    root, vertex = math.sqrt(-square), -0.5 * linear / square
    near, far = (lower - vertex) * root, (upper - vertex) * root
    if near + far < 0:
        near, far = -far, -near
    tail = log_erfc(near) + math.log(-math.expm1(log_erfc(far) - log_erfc(near)))
    return 0.5 * linear * vertex + math.log(0.5 * math.sqrt(math.pi) / root) + tail


# It stands for an infinite end, which would read as a forbidden state.
_FAR = 1e20
_OF_TWO, _ON_INTERVAL = Formula(_of_two, register=False), Formula(_on_interval, register=False)
_OF_MANY = Formula(_of_many, vectors=["log_weights"], register=False)
