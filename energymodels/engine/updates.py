"""A gradient step on entries of θ, and from those to the weights that the chains run on.

Centering steps as if each pair's energy were W·(xᵢ − μᵢ)(xⱼ − μⱼ). The model is the same, but the
gradient of W loses the part that the biases can account for, and the biases take up −ΔW·μ.
"""

import numpy as np

from energymodels.engine._entry_kernels import (
    Links,
    absorb_shifts,
    chain_gradient,
    link,
    scatter,
    step_entries,
)
from energymodels.engine._update_kernels import Moments, Step
from energymodels.engine.backend import Training
from energymodels.engine.plan import Plan
from energymodels.engine.statistics import Statistics
from energymodels.engine.tape import issue, issued
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["EntryUpdate", "ParameterUpdate"]


class ParameterUpdate:
    """An optimizer's steps on entries of θ, given their gradient. `theta` changes in place."""

    def __init__(self, theta: Array, scales: Array, decays: Array, is_scale: Array) -> None:
        self.theta, self._is_scale = theta, np.array(is_scale, bool)
        memory = aligned_zeros((6, round_up(len(theta), WIDTH)))
        self._moments, self._room = Moments._make(memory[:3]), memory[3:]
        self._moments.scale[: len(theta)], self._room[2, : len(theta)] = scales, decays

    def apply(self, gradient: Array, step: Step | Array) -> bool:
        """Take a step, and say whether it was finite. A Gaussian scale σ steps as log σ."""
        gradient, step = (np.ascontiguousarray(x, np.float64) for x in (gradient, step))
        arrays = self.theta, gradient, self._is_scale, self._room, self._moments
        return issue(step_entries, *arrays, step) is not False

    def arrays(self) -> dict[str, Array]:
        return {"theta": self.theta, "first": self._moments.first, "second": self._moments.second}


class EntryUpdate:
    """The parameters outside dense blocks: biases, scales, sparse and tied weights, and tables.

    Coefficients here are numbered as in the polynomial, but with the blocks' pairs left out.
    """

    def __init__(
        self, plan: Plan, training: Training, weights: Array, statistics: Statistics, taken: Array
    ) -> None:
        """`weights` is the host's, and need not include the blocks, whose entries are `taken`."""
        model, polynomial = training.model, training.model.polynomial
        self._plan, self._model, self._weights, self._statistics = plan, model, weights, statistics
        theta = model.parameter_vector()
        # Entries that nothing reads, such as masked weights and mirror images, are left out too.
        is_entry, is_coefficient = (
            np.zeros(len(theta), bool),
            np.ones(polynomial.n_coefficients, bool),
        )
        is_entry[polynomial.sources] = is_entry[polynomial.computed.entries] = True
        is_entry[taken] = is_coefficient[plan.block_origins] = False
        self._entries, coefficients = np.flatnonzero(is_entry), np.flatnonzero(is_coefficient)
        entry_number, number = self._entries.searchsorted, coefficients.searchsorted
        self._origins, self._theta = number(plan.origins), theta[self._entries]
        self._coefficients, self._gradient = np.zeros((2, len(coefficients)))
        self._by_entry = np.zeros(len(self._theta))
        self._computed = polynomial.computed.values(theta)
        # For each position, ΔW·μ of the update at hand.
        self.shifts = np.zeros(plan.n_positions)
        # Functions' multipliers and operands are the last coefficients.
        n_blocked = len(plan.block_origins)
        spans = polynomial.functions.multipliers, polynomial.functions.operands
        self._multipliers, self._operands = (
            slice(span.start - n_blocked, span.stop - n_blocked) for span in spans
        )
        facts = training.scales, training.decays, polynomial.is_scale
        self._update = ParameterUpdate(self._theta, *(fact[self._entries] for fact in facts))

        # Each run of products: their part of the gradient, and their members' positions.
        self._products: list[tuple[Array, Array]] = []
        start = plan.layout.n_features
        for order, features in polynomial.monomials.items():
            members = plan.position[features[plan.sparse_pairs] if order == 2 else features]
            if len(members):
                sums = self._gradient[start : start + len(members)]
                self._products.append((sums, np.ascontiguousarray(members, np.int64)))
            start += len(members)
        self._first_cell = start + 1  # After the constant.

        centred = np.flatnonzero(training.biases >= 0)
        self._biases = np.array([entry_number(training.biases[centred]), plan.position[centred]])
        # For centering, a Gaussian unit's x² is a pair like any other.
        reals = plan.layout.first_feature[plan.layout.n_states == 0]
        pairs = np.concatenate(
            [polynomial.monomials[2][plan.sparse_pairs].T, [reals, reals]], axis=1
        )
        links = np.flatnonzero(is_entry[polynomial.sources])
        self._links = Links(
            entry_number(polynomial.sources[links]),
            number(polynomial.targets[links]),
            polynomial.factors[links].astype(np.float64),
            polynomial.is_scale[self._entries],
            number(polynomial.computed.targets),
            np.append(plan.layout.n_features + np.arange(len(plan.sparse_pairs)), reals + 1),
            np.ascontiguousarray(plan.position[pairs.astype(np.intp)], np.intp),
            plan.position,
        )
        self._link()
        self._pair_values = self._coefficients[self._links.pairs]

    def step(self, step: Array) -> None:
        """Update the entries, after the blocks have added their `shifts`."""
        statistics, polynomial, links = self._statistics, self._model.polynomial, self._links
        if self._products:
            statistics.sum_products(self._products)
        if polynomial.tables or polynomial.functions:
            self._sum_cells_and_calls()
        issue(
            chain_gradient, self._by_entry, self._gradient, self._theta, links,
            statistics.centring,
        )  # fmt: skip
        if is_computed := len(polynomial.computed.entries):
            self._chain_computed()
        self._update.apply(self._by_entry, step)
        if is_computed:
            self._compute()
        issue(
            absorb_shifts, self._coefficients, self._theta, links, self._computed,
            self._pair_values, self._biases, self.shifts, statistics.offsets,
        )  # fmt: skip
        issue(scatter, self._weights, self._plan.slots, self._coefficients, self._origins)
        if polynomial.functions:
            self._bind_calls()

    def arrays(self) -> dict[str, Array]:
        return self._update.arrays() | {"pairs": self._pair_values, "computed": self._computed}

    def parameters(self) -> Array:
        theta = self._model.parameter_vector()
        theta[self._entries] = self._theta
        return theta

    def _link(self) -> None:
        link(self._coefficients, self._theta, self._links, self._computed)

    @issued
    def _sum_cells_and_calls(self) -> None:
        polynomial, (rows, shares) = self._model.polynomial, self._statistics.used_rows()
        features, counts = rows[:, self._plan.position], self._gradient[self._first_cell :]
        counts[...] = 0
        for cells in polynomial.cells_at(features):
            weights = np.repeat(shares, cells.shape[1])
            counts += np.bincount(cells.ravel() - polynomial.cells.start, weights, len(counts))
        if functions := polynomial.functions:
            self._link()
            features, shares = features.astype(np.float64), shares.astype(np.float64)
            operands = self._coefficients[self._operands]
            self._gradient[self._operands] = functions.gradient(features, operands, shares)

    # These three ignore errors, since a run that diverges is caught by the kernels between them.

    @issued
    @np.errstate(all="ignore")
    def _chain_computed(self) -> None:
        by_value, computed = self._gradient[self._links.computed], self._model.polynomial.computed
        self._by_entry += computed.gradient(self.parameters(), by_value)[self._entries]

    @issued
    @np.errstate(all="ignore")
    def _compute(self) -> None:
        self._computed[...] = self._model.polynomial.computed.values(self.parameters())

    @issued
    @np.errstate(all="ignore")
    def _bind_calls(self) -> None:
        values = (self._coefficients[span] for span in (self._multipliers, self._operands))
        self._plan.views(self._weights).calls[...] = self._plan.calls.weights(*values)
