"""Chains whose states come and go as rows of data."""

import functools
from collections.abc import Mapping

import numpy as np

from energymodels.engine._matrix_kernels import set_columns, transpose_tiles
from energymodels.engine._update_kernels import take_in
from energymodels.engine.chains import NO_OUTPUTS, Actions, Chains
from energymodels.engine.tape import issue
from energymodels.numerics.arrays import Array, aligned_zeros
from energymodels.units import Group

__all__ = ["Batch"]

_FIRST = np.zeros(2, np.int64)


class Batch:
    """A matrix of (chain, position) that is loaded into chains and that their reports replace.

    Methods take a share of the tiles, so that each thread can carry its own from start to end.
    Those that change the chains or the matrix can be recorded on a `Tape`, except for `load`.
    """

    def __init__(self, chains: Chains, matrix: Array | None = None, capacity: int = 1) -> None:
        """`capacity` is how many batches can be staged at once."""
        plan = chains.plan
        self.chains = chains
        if matrix is None:
            matrix = self.put(aligned_zeros((chains.n_tiles * chains.lanes, plan.n_positions)))
        self.matrix = matrix
        report = matrix if chains.lanes == 1 else aligned_zeros(chains.tiles.state.shape)
        self._outputs = NO_OUTPUTS._replace(report=report)
        # Batches that wait for their turn, as rows and as tiles. What they do not set is NaN.
        self._staged = self._new_stage(capacity)

    def rows(self, tiles: slice) -> slice:
        return slice(tiles.start * self.chains.lanes, tiles.stop * self.chains.lanes)

    def load(self, tiles: slice, values: Mapping[str, Array]) -> None:
        """Set groups' values from arrays of (chain, unit). If clamps are on, clamp them too."""
        rows, (by_row, tiled) = self.rows(tiles), self._staged
        self._write(by_row[rows], tiled[tiles], {name: x[rows] for name, x in values.items()}, 1)
        self.take_in(tiles, _FIRST)

    def stage(self, values: Mapping[str, Array], n_batches: int) -> None:
        """Lay out batches that lie end to end, for `take_in`."""
        rows, tiled = self._staged
        n_rows, n_tiles = n_batches * len(self.matrix), n_batches * self.chains.n_tiles
        self._write(rows[:n_rows], tiled[:n_tiles], values, n_batches)

    def take_in(self, tiles: slice, clock: Array) -> None:
        """Like `load`, for the staged batch whose number is `clock[0]`."""
        state, clamps = self.chains.tiles.state[tiles], self.chains.tiles.clamps[tiles]
        issue(take_in, state, clamps, self._staged[1], tiles.start, self.chains.n_tiles, clock)

    def copy(self, tiles: slice, other: "Batch") -> None:
        """Put the chains in the states of another's."""
        state = self.chains.tiles.state[tiles]
        issue(transpose_tiles, state, other.chains.tiles.state[tiles], 1, 1)

    def enter(self, tiles: slice) -> None:
        """Put the chains in the states that the matrix holds."""
        self.tile(self.chains.tiles.state[tiles], self.matrix[self.rows(tiles)])

    def states(self, tiles: slice = slice(None)) -> Array:
        """The chains' own states as (chain, position), where the matrix may hold means."""
        tiled, lanes = self.chains.tiles.state[tiles], self.chains.lanes
        return tiled.reshape(len(tiled), -1, lanes).swapaxes(1, 2).reshape(len(tiled) * lanes, -1)

    def sweep(self, part: int, tiles: slice, actions: Actions, n_sweeps: int) -> None:
        """Like `run`, but the matrix stays as it is."""
        self.chains.sweep_share(part, tiles, actions, slice(0, n_sweeps), NO_OUTPUTS)

    def run(self, part: int, tiles: slice, actions: Actions, n_sweeps: int) -> None:
        chains = self.chains
        chains.sweep_share(part, tiles, actions, slice(0, n_sweeps), self._outputs)
        if chains.lanes > 1:
            report, rows = self._outputs.report[tiles], self.matrix[self.rows(tiles)]
            issue(transpose_tiles, rows, report, chains.plan.n_positions, chains.lanes)

    def read(self, group: Group, rows: slice) -> Array:
        """A group's part of the matrix, as (chain, unit, statistic)."""
        part = self.matrix[rows, self._columns[group.name]]
        return part.reshape(len(part), group.size, group.width)

    def put(self, array: Array) -> Array:
        """The host's array where the matrix lies."""
        return array

    def tile(self, tiled: Array, rows: Array) -> None:
        """Lay rows of the matrix out as the chains' state is."""
        issue(transpose_tiles, tiled, rows, self.chains.lanes, self.chains.plan.n_positions)

    @functools.cached_property
    def _columns(self) -> dict[str, Array | slice]:
        plan = self.chains.plan
        return {name: _as_slice(plan.position[span]) for name, span in plan.layout.features.items()}

    def _new_stage(self, capacity: int) -> tuple[Array, Array]:
        """The rows are the host's. Single chains on the host need no other tiles."""
        chains = self.chains
        rows = aligned_zeros((capacity * len(self.matrix), chains.plan.n_positions))
        rows[...] = np.nan
        tiled = self.put(rows if chains.lanes == 1 else aligned_zeros(rows.shape))
        return rows, tiled.reshape(capacity * chains.n_tiles, chains.lanes * rows.shape[1])

    def _write(self, rows: Array, tiled: Array, values: Mapping[str, Array], count: int) -> None:
        by_batch = rows.reshape(count, -1, rows.shape[1])
        for group in self.chains.plan.layout.groups:
            if group.name in values:
                x, columns = values[group.name], self._columns[group.name]
                statistics = group.statistics(x).reshape(
                    count, len(x) // count, group.size * group.width
                )
                if isinstance(columns, slice):
                    by_batch[:, : statistics.shape[1], columns] = statistics
                else:
                    set_columns(by_batch, columns, np.ascontiguousarray(statistics, np.float32))
        if self.chains.lanes > 1 or self.chains.device:
            self.tile(tiled, self.put(rows))


def _as_slice(positions: Array) -> Array | slice:
    """Consecutive positions as a slice, which NumPy copies many times faster."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions
