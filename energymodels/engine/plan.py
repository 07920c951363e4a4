"""A model's structure as flat arrays. Parameters change without rebuilding it."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from energymodels.engine._field_kernels import Graph, Weights
from energymodels.engine._flip_kernels import FLIP_PANEL
from energymodels.engine.bands import Banding, find_bands
from energymodels.engine.blocks import find_blocks
from energymodels.engine.lookups import find_lookups
from energymodels.engine.ordering import LINE, Ordering
from energymodels.engine.wiring import Switchboard
from energymodels.model.model import Model
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, aligned_zeros, offsets, round_up
from energymodels.numerics.vectors import WIDTH

__all__ = ["Plan", "Tuning", "cycles_per_chain", "flip_cycles", "plan_for"]

# Sums of β·coefficient must stay finite in float32, and far below a constraint's penalty.
_LARGEST_WEIGHT = 1e24
# Flips need a whole matrix of weights; this is 1 GiB.
_MOST_FLIP_UNITS = 2**14

_NO_INDICES: Array = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Tuning:
    """Which kernels run. Each choice samples the same distribution; the defaults are the fastest.

    `lanes` is 32 to put chains side by side in vectors, 1 to vectorise within each chain, or None
    to decide from the job. Runs of small stages form segments of `segment_size` features. The
    pairs between two segments become a dense block if there are `block_size` of them and they
    fill `block_density` of it. `flips` says whether single chains of a pairwise two-state model
    keep their fields and update them at each flip; None decides from the graph.
    """

    lanes: int | None = None
    segment_size: int = 30
    block_size: int = 128
    block_density: float = 0.2
    flips: bool | None = None

    def __post_init__(self) -> None:
        if self.lanes not in (None, 1, WIDTH):
            raise ValueError(f"lanes is {self.lanes!r}; expected 1, {WIDTH} or None")


def plan_for(model: Model, tuning: Tuning | None = None, *, learning: bool = False) -> "Plan":
    """The model's plan, which models that differ only in their parameters share.

    A plan for `learning` puts in dense blocks only weights that are parameters in their own
    right, so that they can be updated where they lie.
    """
    polynomial = model.polynomial
    tied = learning and not polynomial.derived(untied_pairs).all()
    return polynomial.derived(Plan, tuning or Tuning(), tied)


def cycles_per_chain(model: Model) -> float:
    """Roughly what a sweep costs for each of many chains."""
    plan = plan_for(model)
    return min(plan.cycles(1), plan.cycles(WIDTH) / WIDTH)


def flip_cycles(n_units: int) -> float:
    """Like `Plan.cycles(1)`, for a chain that flips a quarter of its units a sweep."""
    return n_units * (6 + n_units / 100) + 300


def untied_pairs(polynomial: Polynomial) -> Array:
    """Which pairs' coefficients equal one entry of θ that nothing else reads."""
    n_uses = np.bincount(polynomial.sources, minlength=len(polynomial.is_scale))
    n_uses[polynomial.computed.entries] += 1
    alone = n_uses[polynomial.sources] == 1
    demerits = np.where(alone & (polynomial.factors == 1), 1, 2)
    totals = np.bincount(polynomial.targets, demerits, polynomial.n_coefficients)
    totals[polynomial.computed.targets] += 2
    untied: Array = totals[polynomial.spans[2]] == 1
    return untied


def _padded(rows: list[Any]) -> Array:
    matrix = np.zeros((len(rows), max(map(len, rows), default=1)), np.float32)
    for target, row in zip(matrix, rows, strict=True):
        target[: len(row)] = row
    return matrix


class Plan:
    """Stages in sweep order, and for each position the terms that shift its field.

    All weights lie in one float32 array: `weights[slots] = β · coefficients[origins]` for the
    sparse ones, and likewise through `blocks` for the dense ones and `calls` for functions.
    """

    def __init__(self, polynomial: Polynomial, tuning: Tuning, untied_blocks: bool) -> None:
        self.polynomial, self.layout, self.tuning = polynomial, polynomial.layout, tuning
        ordering = Ordering(polynomial, tuning.segment_size)
        self.stages, self.position = ordering.stages, ordering.position
        self.n_positions, self.stage_of = ordering.n_positions, ordering.stage_of
        # For each unit: its first position, the distance between its statistics, and their count.
        places = np.stack(
            [self.position[self.layout.first_feature], ordering.spacing, self.layout.widths], axis=1
        ).astype(np.int64)
        self.joins_last = ordering.joins_last

        edges, edge_origins = self._split_pairs(ordering, untied_blocks)
        products, product_origins = self._products(polynomial)
        lookups = find_lookups(polynomial, places)
        lookup_starts, by_position = self._by_position(lookups.targets)
        self.calls = Switchboard(polynomial, ordering)
        stages = [
            (s.start, len(s.units), s.group.width, s.group.first_indicator, s.group.n_states, at)
            for s, at in zip(self.stages, self.calls.stage_constants, strict=True)
        ]
        self.graph = Graph(
            np.array([segment.first_stage for segment in ordering.segments] + [len(self.stages)]),
            np.array(stages, np.int64).reshape(-1, 6),
            _padded([stage.group.settings() for stage in self.stages]),
            self.blocks.starts,
            self.blocks.table,
            *edges,
            *products,
            lookup_starts,
            lookups.rows[by_position],
            lookups.members,
            self._readout(places),
            self.calls.wiring,
        )

        parts = [edge_origins, product_origins, lookups.origins]
        self.origins = np.concatenate([np.arange(self.layout.n_features), *parts])
        self._bounds = offsets([self.n_positions, *map(len, parts)]).tolist()
        self.n_used = self.stages[-1].stop if self.stages else 0
        self._bounds[-1] += WIDTH  # A table's last row is read as a whole vector.
        # Where the float64 weights of calls start, and then the dense ones.
        self._calls_at = round_up(self._bounds[-1], WIDTH)
        self._dense_at = self._calls_at + round_up(2 * self.calls.n_weights, WIDTH)
        can_flip = polynomial.order <= 2 and 0 < self.n_used <= _MOST_FLIP_UNITS
        can_flip &= not (polynomial.tables or polynomial.functions)
        can_flip &= all(group.n_states == 2 and group.width == 1 for group in self.layout.groups)
        pays = self.flip_cycles < min(self.cycles(1), 8 * self.cycles(WIDTH) / WIDTH)
        self.flips = can_flip and (pays if tuning.flips is None else tuning.flips)
        self._bound: tuple[Array, float, Array] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_bound": None}

    @property
    def slots(self) -> Array:
        n_others = len(self.origins) - len(self.position)
        return np.concatenate([self.position, self.n_positions + np.arange(n_others)])

    @functools.cached_property
    def for_sweeps(self) -> "Plan":
        """A copy that is light to send: it can sweep bound weights, and cannot bind any."""
        plan = Plan.__new__(Plan)
        kept = ("graph", "stages", "calls", "position", "stage_of", "n_positions", "joins_last")
        vars(plan).update({name: vars(self)[name] for name in kept})
        nothing = np.zeros(0, np.intp)
        plan.blocks = self.blocks._replace(pairs=nothing, cells=nothing, twin_cells=nothing)
        return plan

    def bind(self, coefficients: Array, beta: float = 1.0) -> Array:
        """New weights for these coefficients at the inverse temperature `beta`."""
        scaled, functions = self.polynomial.scaled(coefficients, beta), self.polynomial.functions
        sizes = np.abs(scaled[: functions.operands.start])
        largest = sizes.max(initial=0, where=~np.isinf(coefficients[: len(sizes)]))
        if not largest <= _LARGEST_WEIGHT:
            raise ValueError(
                f"beta times the model's largest coefficient is {largest:g}; the limit is "
                f"{_LARGEST_WEIGHT:g}. To forbid a state, give it an energy of inf"
            )
        weights = aligned_zeros(self._dense_at + self.blocks.n_cells)
        calls = self.calls.weights(scaled[functions.multipliers], scaled[functions.operands])
        self.views(weights).calls[...] = calls
        n_features, sparse = len(self.position), scaled[self.origins]
        weights[self.position] = sparse[:n_features]
        weights[self.n_positions :][: len(sparse) - n_features] = sparse[n_features:]
        dense, values = self.views(weights).dense, scaled[self.block_origins].astype(np.float32)
        dense[self.blocks.cells] = dense[self.blocks.twin_cells] = values
        return weights

    def weights(self, model: Model, beta: float = 1.0) -> Array:
        """`bind` for a model, shared between calls, so it must not be written to."""
        bound = self._bound
        if bound is None or bound[0] is not model.coefficients or bound[1] != beta:
            bound = self._bound = (model.coefficients, beta, self.bind(model.coefficients, beta))
        return bound[2]

    def views(self, weights: Array) -> Weights:
        sparse_parts = map(slice, self._bounds, self._bounds[1:])
        calls = weights[self._calls_at : self._dense_at].view(np.float64)[: self.calls.n_weights]
        return Weights._make(
            [*(weights[p] for p in sparse_parts), weights[self._dense_at :], calls]
        )

    def cycles(self, lanes: int) -> float:
        """Roughly how many processor cycles a sweep takes, for one tile of `lanes` chains."""
        return self._cycles[lanes > 1]

    @functools.cached_property
    def _cycles(self) -> tuple[float, float]:
        graph, (_, n_units, widths, _, n_states, constants) = self.graph, self.graph.stages.T
        reads = len(graph.edge_sources) + 2 * len(graph.product_members)
        reads += int(np.sum(graph.lookups[:, 1] - graph.lookups[:, 0]))
        n_lookups = np.diff(graph.lookup_starts[np.append(graph.stages[:, 0], self.n_used)])
        cells, is_plain = n_lookups * n_states, (constants < 0) & ~self.joins_last
        has_rows = (n_states > 2) & (n_states <= WIDTH)
        lookups = int(np.where(has_rows, 15 * n_lookups, 6 * cells).sum())
        tile_lookups = int(np.where(has_rows, np.minimum(cells, 6 * n_lookups), cells).sum())
        is_across = (n_units == 1) & (widths == n_states)
        n_vectors = np.where(is_across, np.minimum(widths, 8), -(-n_units // WIDTH) * widths)

        # A single chain skips a block's zeros, of which one-hot states have more.
        blocks = self.blocks.n_cells / (100 if self.n_used > 2 * n_units.sum() else 50)
        alone = 2 * reads + lookups + blocks + 30 * n_vectors[is_plain].sum()
        alone += 250 * (is_plain.sum() + self.calls.n_vectors)
        tile = 3 * reads + 70 * tile_lookups + self.blocks.n_cells + 30 * self.n_used
        tile += 150 * (is_plain.sum() + n_units[constants >= 0].sum())
        alone, tile = alone + self.calls.cycles(1), tile + self.calls.cycles(WIDTH)
        return float(100 + alone), float(1000 + tile)

    @property
    def flip_cycles(self) -> float:
        return flip_cycles(self.n_used)

    @functools.cached_property
    def banding(self) -> Banding | None:
        return find_bands(self.graph, self.joins_last)

    def cycles_alone(self, long: bool) -> float:
        """`cycles(1)`, with the flips or bands that a `long` run can afford to prepare."""
        if long and self.flips:
            return self.flip_cycles
        return self.cycles(1) - (self.banding.saving if long and self.banding else 0)

    def lanes_for(self, n_chains: int, long: bool) -> int:
        if self.tuning.lanes:
            return self.tuning.lanes
        # The time on two threads, whatever the machine has, since a lone tile can use only one.
        side_by_side = self.cycles(WIDTH) * -(-n_chains // (2 * WIDTH))
        # Full tiles are never much slower than bands, which need not then be found.
        alone = self.cycles_alone(long and (self.flips or n_chains < 2 * WIDTH))
        return WIDTH if side_by_side < alone * -(-n_chains // 2) else 1

    def full_matrix(self, weights: Weights) -> Array:
        """All the pairwise weights as one symmetric matrix of (position, position)."""
        matrix = aligned_zeros((self.n_used, round_up(self.n_used, FLIP_PANEL) + LINE))
        targets = np.repeat(np.arange(self.n_positions), np.diff(self.graph.edge_starts))
        matrix[targets, self.graph.edge_sources] = weights.edges
        for target, n, source, m, offset, stride, *_ in self.blocks.table.tolist():
            block = weights.dense[offset : offset + m * stride].reshape(m, stride)
            matrix[source : source + m, target : target + n] += block[:, :n]
        return matrix

    def _readout(self, places: Array) -> Array:
        readout, layout = places.copy(), self.layout
        # Unless its statistics are all indicators, a unit's value is the first of them.
        is_one_hot = np.array([bool(group.state_shape) for group in layout.groups], bool)
        readout[~is_one_hot[layout.group_of], 2] = 1
        is_constant = is_one_hot[layout.group_of] & (layout.n_states == 1)
        readout[is_constant, 0] = self.n_positions - 1  # Padding, which is always 0.
        return readout

    def _by_position(self, targets: Array) -> tuple[Array, Array]:
        """Where each position's items start once sorted by target, and that order."""
        starts = offsets(np.bincount(targets, minlength=self.n_positions))
        return starts, np.argsort(targets, kind="stable")

    def _split_pairs(self, ordering: Ordering, untied: bool) -> tuple[tuple[Array, Array], Array]:
        """Find the dense blocks, and return the other pairs once from each end."""
        polynomial, tuning = self.polynomial, self.tuning
        ends = self.position[polynomial.monomials[2].T]
        first, second = np.minimum(*ends), np.maximum(*ends)
        eligible = polynomial.derived(untied_pairs) if untied else np.ones(len(first), bool)
        self.blocks = find_blocks(
            ordering, first, second, eligible, tuning.block_density, max(tuning.block_size, 1)
        )
        self.block_origins = polynomial.spans[2].start + self.blocks.pairs
        is_sparse = np.ones(len(first), bool)
        is_sparse[self.blocks.pairs] = False
        self.sparse_pairs, ends = np.flatnonzero(is_sparse), ends[:, is_sparse].astype(np.uint32)
        starts, order = self._by_position(ends.ravel())
        origins = (polynomial.spans[2].start + self.sparse_pairs).take(order, mode="wrap")
        return (starts, ends[::-1].ravel()[order]), origins

    def _products(self, polynomial: Polynomial) -> tuple[tuple[Array, Array, Array], Array]:
        """Each product of three or more features, once for each of them, with the others."""
        targets, others, sizes, origins = ([_NO_INDICES] for _ in range(4))
        for order, features in polynomial.monomials.items():
            for column in range(order) if order > 2 else ():
                targets.append(self.position[features[:, column]])
                others.append(self.position[np.delete(features, column, axis=1)].ravel())
                sizes.append(np.full(len(features), order - 1))
                origins.append(polynomial.spans[order].start + np.arange(len(features)))
        starts, by_target = self._by_position(np.concatenate(targets))
        size = np.concatenate(sizes)
        bounds = offsets(size[by_target])
        shifts = np.repeat(offsets(size)[by_target] - bounds[:-1], size[by_target])
        members = np.concatenate(others)[shifts + np.arange(bounds[-1])].astype(np.uint32)
        return (starts, bounds, members), np.concatenate(origins)[by_target]
