"""Chains whose states come and go as rows of data."""

from collections.abc import Mapping

import numpy as np

from energymodels.engine._matrix_kernels import transpose_tiles
from energymodels.engine.chains import NO_OUTPUTS, Actions, Chains
from energymodels.numerics.arrays import Array, aligned_zeros
from energymodels.units import Group

__all__ = ["Batch"]


class Batch:
    """A matrix of (chain, position) that is loaded into chains and that their reports replace.

    Methods take a share of the tiles, so that each thread can carry its own from start to end.
    """

    def __init__(self, chains: Chains, matrix: Array | None = None) -> None:
        plan = chains.plan
        self.chains = chains
        if matrix is None:
            matrix = self.put(aligned_zeros((chains.n_tiles * chains.lanes, plan.n_positions)))
        self.matrix = matrix
        report = matrix if chains.lanes == 1 else aligned_zeros(chains.tiles.state.shape)
        self._outputs = NO_OUTPUTS._replace(report=report)
        self._columns = {
            name: _as_slice(plan.position[features])
            for name, features in plan.layout.features.items()
        }

    def rows(self, tiles: slice) -> slice:
        return slice(tiles.start * self.chains.lanes, tiles.stop * self.chains.lanes)

    def load(self, tiles: slice, values: Mapping[str, Array]) -> None:
        """Set groups' values from arrays of (chain, unit). If clamps are on, clamp them too."""
        chains, rows = self.chains, self.rows(tiles)
        matrix, clamps = self.matrix[rows], chains.tiles.clamps[tiles]
        if clamps.size:
            matrix[...] = np.nan
        for group in chains.plan.layout.groups:
            if group.name in values:
                statistics = group.statistics(values[group.name][rows])
                shape = (len(statistics), group.size * group.width)
                matrix[: shape[0], self._columns[group.name]] = self.put(statistics.reshape(shape))
        if clamps.size:
            self.tile(clamps, matrix)
            np.copyto(chains.tiles.state[tiles], clamps, where=~np.isnan(clamps))
            matrix[...] = 0
        else:
            self.enter(tiles)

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
            transpose_tiles(rows, report, chains.plan.n_positions, chains.lanes)

    def read(self, group: Group, rows: slice) -> Array:
        """A group's part of the matrix, as (chain, unit, statistic)."""
        part = self.matrix[rows, self._columns[group.name]]
        return part.reshape(len(part), group.size, group.width)

    def put(self, array: Array) -> Array:
        """The host's array where the matrix lies."""
        return array

    def tile(self, tiled: Array, rows: Array) -> None:
        """Lay rows of the matrix out as the chains' state is."""
        if self.chains.lanes == 1:
            tiled[...] = rows
        else:
            transpose_tiles(tiled, rows, self.chains.lanes, self.chains.plan.n_positions)


def _as_slice(positions: Array) -> Array | slice:
    """Consecutive positions as a slice, which NumPy copies many times faster."""
    if len(positions) and (np.diff(positions) == 1).all():
        return slice(positions[0], positions[-1] + 1)
    return positions
