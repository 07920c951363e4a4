"""Annealing straight from a matrix of weights, for jobs that take less time than a plan does."""

import numpy as np

from energymodels.engine._flip_kernels import FLIP_PANEL, run_flips
from energymodels.engine._sweep_kernels import Tiles
from energymodels.engine.chains import NO_OUTPUTS
from energymodels.engine.flips import new_scratch
from energymodels.engine.ordering import LINE
from energymodels.engine.plan import flip_cycles
from energymodels.engine.threads import run_sweeps_in_parts
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.streams import new_streams
from energymodels.numerics.vectors import WIDTH
from energymodels.units.flips import FLIP_THRESHOLDS

__all__ = ["anneal_matrix"]

_NO_READOUT = np.zeros((0, 3), np.int64)
_NO_CLAMPS = np.zeros((0, 0), np.float32)
_NO_SCORES = np.zeros((0, 3, WIDTH))


def anneal_matrix(
    bias: Array,
    pairs: Array,
    weight: Array,
    states: Array,
    lower: float,
    move: str,
    schedule: Array,
    rng: np.random.Generator,
) -> Array:
    """`states`, as (chain, unit) with the values `lower` and 1, after sweeps along `schedule`."""
    n_chains, n_units = states.shape
    stride = round_up(max(n_units, 1), FLIP_PANEL) + LINE
    matrix = aligned_zeros((n_units, stride))
    half = np.bincount(pairs[0] * n_units + pairs[1], weight, n_units**2).reshape(n_units, n_units)
    matrix[:, :n_units] = half + half.T
    fields, sums, reference = aligned_zeros((3, stride))
    fields[:n_units], sums[:n_units], sums[n_units:] = bias, 1 + lower, np.nan
    state = aligned_zeros((n_chains, stride))
    state[:, :n_units] = states
    path = np.zeros((n_chains, 2, WIDTH), np.float32)
    tiles = Tiles(1, state, new_streams(rng, n_chains), _NO_CLAMPS, reference, path, _NO_SCORES)
    threshold = FLIP_THRESHOLDS[move].address

    def run(part: int, chains: slice, sweeps: slice) -> None:
        run_flips(
            matrix, fields, _NO_READOUT, tiles, NO_OUTPUTS, new_scratch(n_chains, stride),
            threshold, sums, schedule, chains.start, chains.stop, sweeps.start, sweeps.stop,
        )  # fmt: skip

    run_sweeps_in_parts(run, n_chains, len(schedule), n_chains * flip_cycles(n_units))
    return state[:, :n_units].astype(np.int8)
