"""Sorting edges into bands."""

from typing import NamedTuple

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel
from energymodels.numerics.vectors import WIDTH

__all__ = ["Bands", "assign_bands"]

# A vector of units gets bands only if they hold this many edges each, on average.
_LEAST_EDGES = 5


class Bands(NamedTuple):
    starts: Array  # by the first position of a vector of units
    sources: Array  # by band: the position that its first lane reads
    weights: Array  # (band, WIDTH), with 0 where there is no edge


@kernel
def assign_bands(
    edge_starts: Array, edge_sources: Array, stages: Array,
    counts: Array, sources: Array, cells: Array, latest: Array,
) -> None:  # fmt: skip
    """`latest` starts at 0. For each position it holds the last band that read from there."""
    n_bands = 0
    for stage in range(len(stages)):
        start, n_units, width = stages[stage, 0], stages[stage, 1], stages[stage, 2]
        for slot in range(start, start + width * n_units, n_units):
            for first in range(slot, slot + n_units, WIDTH):
                size, begin, fits = min(WIDTH, slot + n_units - first), n_bands, True
                for lane in range(size):
                    for edge in range(edge_starts[first + lane], edge_starts[first + lane + 1]):
                        source = max(int(edge_sources[edge]) - lane, 0)
                        fits &= edge_sources[edge] >= lane
                        band = latest[source]
                        if not (begin <= band < n_bands and sources[band] == source):
                            band, n_bands = n_bands, n_bands + 1
                            latest[source], sources[band] = band, source
                        cells[edge] = band * WIDTH + lane
                low, high = edge_starts[first], edge_starts[first + size]
                if not fits or _LEAST_EDGES * (n_bands - begin) > high - low:
                    n_bands = begin
                    for edge in range(low, high):
                        cells[edge] = -1
                counts[first] = n_bands - begin
