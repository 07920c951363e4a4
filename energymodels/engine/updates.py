"""A gradient step on the parameters, applied to the weights that the chains run on.

Centering steps as if each pair's energy were W·(xᵢ − μᵢ)(xⱼ − μⱼ). The model is the same, but the
gradient of W loses the part that the biases can account for, and the biases take up −ΔW·μ.
"""

from typing import NamedTuple

import numpy as np

from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._update_kernels import PANEL, Moments, Step, step_blocks
from energymodels.engine.arithmetic import CPU, Arithmetic, Links
from energymodels.engine.backend import Training
from energymodels.engine.ordering import LINE
from energymodels.engine.pace import Pace
from energymodels.engine.plan import Plan
from energymodels.engine.threads import split
from energymodels.numerics.arrays import Array, aligned_zeros, offsets, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["BlockUpdate", "EntryUpdate", "ParameterUpdate", "Statistics", "block_entries"]


class Statistics(NamedTuple):
    """Both phases' states as (row, position), and what follows from them for each position."""

    batch: Array
    n_rows: int
    row_weights: Array
    gradient: Array
    offsets: Array


class ParameterUpdate:
    """An optimizer's steps on entries of θ, given their gradient. `theta` changes in place."""

    def __init__(
        self,
        theta: Array,
        scales: Array,
        decays: Array,
        is_scale: Array,
        *,
        where: Arithmetic = CPU,
    ) -> None:
        self.theta, self._is_scale = theta, where.put(np.array(is_scale, bool))
        self._where, size = where, round_up(len(theta), WIDTH)
        self._moments = Moments._make(where.put(aligned_zeros(size)) for _ in range(3))
        self._room = where.put(aligned_zeros((3, size)))
        self._moments.scale[: len(theta)] = where.put(scales)
        self._room[2, : len(theta)] = where.put(decays)

    def apply(self, gradient: Array, step: Step) -> bool:
        """Take a step, and say whether it was finite. A Gaussian scale σ steps as log σ."""
        gradient = gradient.astype(np.float64, order="C", copy=False)
        arrays = self.theta, gradient, self._is_scale, self._room, self._moments
        return bool(self._where.step_entries(*arrays, step))

    def arrays(self) -> dict[str, Array]:
        return {"theta": self.theta, "first": self._moments.first, "second": self._moments.second}


def block_entries(plan: Plan) -> Array:
    """The entry of θ that each pair in a dense block is."""
    source_of = np.empty(plan.polynomial.n_coefficients, np.intp)
    source_of[plan.polynomial.targets] = plan.polynomial.sources
    entries: Array = source_of[plan.block_origins]
    return entries


class BlockUpdate:
    """The weights in dense blocks, which are their own parameters and change where they lie."""

    def __init__(
        self, plan: Plan, training: Training, weights: Array, statistics: Statistics
    ) -> None:
        table, self.entries = plan.blocks.table, block_entries(plan)
        self._plan, self._statistics, self._dense = plan, statistics, plan.views(weights).dense
        self._moments = Moments._make(aligned_zeros(len(self._dense)) for _ in range(3))
        self._moments.scale[plan.blocks.cells] = training.scales[self.entries]

        panels = [
            (block, row)
            for block in np.flatnonzero(table[:, 2] < table[:, 0])
            for row in range(0, table[block, 3], PANEL)
        ]
        blocks, first_rows = np.array(panels, np.int64).reshape(-1, 2).T
        targets, n_columns, sources, n_sources = table[blocks, :4].T
        heights = np.minimum(n_sources - first_rows, PANEL)
        bounds = offsets(PANEL + round_up(n_columns, WIDTH))
        self._panels = np.stack([blocks, first_rows, bounds[:-1]], axis=1)
        self._shifts = aligned_zeros(int(bounds[-1]))
        # The position that each shift belongs to. Padding goes to the last, which is no unit's.
        self._shifted = np.full(len(self._shifts), plan.n_positions - 1)
        for at, row, m, column, n in zip(
            bounds, sources + first_rows, heights, targets, n_columns, strict=False
        ):
            self._shifted[at : at + m] = np.arange(row, row + m)
            self._shifted[at + PANEL : at + PANEL + n] = np.arange(column, column + n)

        self._centring = aligned_zeros((2, plan.n_positions))
        self._shares = split(len(panels), len(self.entries) * (1 + statistics.n_rows / 100))
        n_rows, widest = len(statistics.batch), int(table[:, 5].max(initial=0))
        self._scratch = [
            (
                aligned_zeros((PANEL, n_rows + MASK_BITS + LINE)),
                aligned_zeros(PANEL * widest + WIDTH),
                np.zeros(PANEL * (n_rows // MASK_BITS + 1), np.int64),
            )
            for _ in self._shares
        ]

    def step(self, step: Step, pulls: Array, pace: Pace) -> Array:
        """Update the blocks, and return ΔW·μ for each position."""
        statistics = self._statistics
        if not len(self._panels):
            return np.zeros(self._plan.n_positions)
        self._centring[0], self._centring[1] = statistics.offsets, pulls

        def run(part: int, panels: slice) -> None:
            step_blocks(
                self._plan.blocks.table, self._panels[panels], self._dense,
                self._moments, step, statistics.batch, statistics.n_rows, statistics.row_weights,
                self._centring, self._shifts, *self._scratch[part],
            )  # fmt: skip

        pace.run(run, self._shares)
        return np.bincount(self._shifted, self._shifts, self._plan.n_positions)

    def values(self) -> Array:
        return self._dense[self._plan.blocks.cells]

    def arrays(self) -> dict[str, Array]:
        return {"first": self._moments.first, "second": self._moments.second}


class EntryUpdate:
    """Every other parameter: biases, scales, sparse and tied weights, and tables.

    Coefficients here are numbered as in the polynomial, but with the blocks' pairs left out.
    """

    def __init__(
        self,
        plan: Plan,
        training: Training,
        weights: Array,
        statistics: Statistics,
        taken: Array,
        where: Arithmetic = CPU,
    ) -> None:
        model, polynomial, put = training.model, training.model.polynomial, where.put
        self._plan, self._polynomial, self._where = plan, polynomial, where
        self._weights, self._statistics = weights, statistics
        self._all = model.parameter_vector()
        self._entries, entry_number = _others(len(self._all), taken)
        coefficients, number = _others(polynomial.n_coefficients, plan.block_origins)
        links = np.flatnonzero(entry_number[polynomial.sources] >= 0)
        self._origins, self._slots = put(number[plan.origins]), put(plan.slots)
        self._theta, self._position = put(self._all[self._entries]), put(plan.position)
        self._coefficients, self._by_entry = map(where.zeros, [len(coefficients), len(self._theta)])
        self._is_computed_from_theta = len(polynomial.computed.entries) > 0
        self._constants = put(polynomial.computed.values(self._all))
        # Functions' multipliers and operands are the last coefficients.
        n_blocked = len(plan.block_origins)
        spans = polynomial.functions.multipliers, polynomial.functions.operands
        self._multipliers, self._operands = (
            slice(span.start - n_blocked, span.stop - n_blocked) for span in spans
        )
        facts = training.scales, training.decays, polynomial.is_scale
        self._update = ParameterUpdate(
            self._theta, *(fact[self._entries] for fact in facts), where=where
        )

        # Each run of products: their members' positions, and where their coefficients are.
        self._products: list[tuple[Array, slice]] = []
        start = plan.layout.n_features
        for order, features in polynomial.monomials.items():
            members = plan.position[features[plan.sparse_pairs] if order == 2 else features]
            if len(members):
                run = slice(start, start + len(members))
                self._products.append((put(np.ascontiguousarray(members, np.int64)), run))
            start += len(members)
        self._first_cell = start + 1  # After the constant.
        if self._products:
            self._sum_products = where.product_summer(statistics.batch, statistics.row_weights)

        centred = np.flatnonzero(training.biases >= 0)
        self._biases = put(
            np.array([entry_number[training.biases[centred]], plan.position[centred]])
        )
        self.is_centred = where.zeros(plan.n_positions)
        self.is_centred[plan.position[centred]] = 1
        # For centering, a Gaussian unit's x² is a pair like any other.
        reals = plan.layout.first_feature[plan.layout.n_states == 0]
        pairs = np.concatenate(
            [polynomial.monomials[2][plan.sparse_pairs].T, [reals, reals]], axis=1
        )
        host_links = Links(
            entry_number[polynomial.sources[links]],
            number[polynomial.targets[links]],
            polynomial.factors[links].astype(np.float64),
            polynomial.is_scale[self._entries],
            number[polynomial.computed.targets],
            np.append(plan.layout.n_features + np.arange(len(plan.sparse_pairs)), reals + 1),
            np.ascontiguousarray(plan.position[pairs.astype(np.intp)], np.intp),
        )
        self._links = where.put_links(host_links, len(coefficients), plan.n_positions)
        self._pair_values = self._link()[self._links.pairs]

    def step(self, step: Step, pulls: Array, shifts: Array) -> bool:
        """Update the entries, given the blocks' shifts. Returns whether all is still finite."""
        where, means, gradient = self._where, self._statistics.offsets, self._coefficient_gradient()
        where.chain_gradient(self._by_entry, gradient, self._theta, self._links, pulls, means)
        if self._is_computed_from_theta:
            with np.errstate(all="ignore"):  # A run that diverges is caught below.
                by_value, theta = where.get(gradient[self._links.computed]), self.parameters()
                slopes = self._polynomial.computed.gradient(theta, by_value)
                self._by_entry += where.put(slopes[self._entries])
        is_finite = self._update.apply(self._by_entry, step)
        is_finite &= where.absorb_shifts(
            self._coefficients, self._theta, self._links, self._computed_values(),
            self._pair_values, self._biases, shifts, means,
        )  # fmt: skip
        self._bind(self._coefficients)
        return bool(is_finite)

    def arrays(self) -> dict[str, Array]:
        return self._update.arrays() | {"pairs": self._pair_values}

    def parameters(self) -> Array:
        theta = self._all.copy()
        theta[self._entries] = self._where.get(self._theta)
        return theta

    def _link(self) -> Array:
        self._where.link(self._coefficients, self._theta, self._links, self._computed_values())
        return self._coefficients

    def _computed_values(self) -> Array:
        if not self._is_computed_from_theta:
            return self._constants
        with np.errstate(all="ignore"):
            return self._where.put(self._polynomial.computed.values(self.parameters()))

    def _bind(self, coefficients: Array) -> None:
        plan, where = self._plan, self._where
        where.scatter(self._weights, self._slots, coefficients, self._origins)
        if self._polynomial.functions:
            with np.errstate(all="ignore"):
                spans = self._multipliers, self._operands
                calls = plan.calls.weights(*(where.get(coefficients[span]) for span in spans))
                plan.views(self._weights).calls[...] = where.put(calls)

    def _coefficient_gradient(self) -> Array:
        plan, statistics, where = self._plan, self._statistics, self._where
        gradient = where.zeros(len(self._coefficients))
        gradient[: plan.layout.n_features] = statistics.gradient[self._position]
        for members, run in self._products:
            self._sum_products(gradient[run], members)
        if self._polynomial.tables or self._polynomial.functions:
            used = np.flatnonzero(statistics.row_weights)
            features = where.get(statistics.batch[used][:, self._position])
            shares, counts = where.get(statistics.row_weights[used]), gradient[self._first_cell :]
            for cells in self._polynomial.cells_at(features):
                weights = np.repeat(shares, cells.shape[1])
                counts += where.put(
                    np.bincount(cells.ravel() - self._polynomial.cells.start, weights, len(counts))
                )
            if functions := self._polynomial.functions:
                operands = where.get(self._link()[self._operands])
                features, shares = features.astype(np.float64), shares.astype(np.float64)
                gradient[self._operands] = where.put(functions.gradient(features, operands, shares))
        return gradient


def _others(count: int, taken: Array) -> tuple[Array, Array]:
    """The indices below `count` that are not taken, and each index's place among them or −1."""
    places = np.zeros(count, np.intp)
    places[taken] = -1
    others = np.flatnonzero(places == 0)
    places[others] = np.arange(len(others))
    return others, places
