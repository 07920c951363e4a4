"""The order in which a sweep visits units, and where each feature lies in a chain's memory."""

from typing import NamedTuple

import numpy as np

from energymodels.engine._colour_kernels import colour_sides
from energymodels.engine.reads import find_reads
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, round_up
from energymodels.numerics.vectors import WIDTH
from energymodels.units import Group

__all__ = ["Ordering", "Segment", "Stage", "colour"]

# Floats in a cache line.
LINE = 16


class Stage(NamedTuple):
    """Units of one group and colour: independent given the rest, so they move at once.

    Statistic j of its i-th unit lies at position `start + j * len(units) + i`. Units that
    function terms read are in `serial` stages: they move a vector at a time, or one by one if
    they share a clique that is too wide to colour.
    """

    group: Group
    colour: int
    units: Array
    start: int
    serial: bool = False

    @property
    def stop(self) -> int:
        return self.start + len(self.units) * self.group.width


class Segment(NamedTuple):
    """One large stage or a run of small ones. Dense blocks of weights join whole segments."""

    first_stage: int
    start: int
    # How many of its positions dense blocks cover.
    reach: int


def colour(polynomial: Polynomial) -> Array:
    """A colour for each unit that no neighbour shares. Hidden units have the last colours."""
    adjacency, hidden = polynomial.adjacency, polynomial.layout.hidden
    colours, queue, taken_by = np.full((3, len(hidden) + 1), -1)
    colours = colours[:-1]
    starts, neighbours = adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int32)
    colour_sides(starts, neighbours, hidden, colours, queue, taken_by)
    colours[hidden] += colours[~hidden].max(initial=-1) + 1
    return np.asarray(colours)


class Ordering:
    def __init__(self, polynomial: Polynomial, segment_size: int) -> None:
        layout, colours = polynomial.layout, polynomial.derived(colour)
        serial = polynomial.functions.units
        keys = 2 * (colours * len(layout.groups) + layout.group_of) + serial
        # Units stand beside their like. Those whose function terms match move as one vector, and
        # loops over equally many neighbours are well predicted.
        likeness = np.diff(polynomial.adjacency.indptr).astype(np.uint64)
        if serial.any():
            likeness[serial] = polynomial.derived(find_reads).signatures[serial]
        units = np.lexsort([likeness, keys])
        runs = np.split(units, np.flatnonzero(np.diff(keys[units])) + 1) if len(units) else []

        self.stages: list[Stage] = []
        self.segments: list[Segment] = []
        # Each feature's position, and for each unit the distance between its statistics.
        self.position = np.zeros(layout.n_features, np.int32)
        self.spacing = np.zeros(layout.n_units, np.int32)
        self.stage_of = np.zeros(layout.n_units, np.int32)
        stop = 0
        for run in runs:
            group = layout.groups[layout.group_of[run[0]]]
            size = len(run) * group.width
            if not self.segments or stop + size - self.segments[-1].start > segment_size:
                stop = round_up(stop, LINE) if size > WIDTH else stop
                self.segments.append(Segment(len(self.stages), stop, 0))
            self.stages.append(Stage(group, int(colours[run[0]]), run, stop, bool(serial[run[0]])))
            features = layout.first_feature[run] + np.arange(group.width)[:, None]
            self.position[features.ravel()] = np.arange(stop, stop + size)
            self.spacing[run], self.stage_of[run] = len(run), len(self.stages) - 1
            # Couplings read a Gaussian unit's x, and never its x².
            coupled = stop + len(run) * len(group.slots("bias"))
            self.segments[-1] = self.segments[-1]._replace(reach=coupled - self.segments[-1].start)
            stop += size
        # Whether each stage can move as one with the last, as many small groups of one kind do.
        self.joins_last = np.array([False, *map(_can_join, self.stages, self.stages[1:])])
        self.joins_last = self.joins_last[: len(self.stages)]
        self.joins_last[[segment.first_stage for segment in self.segments]] = False
        # Vector loads run on past the last position. An odd count of cache lines spreads the same
        # position of successive chains over all the cache's sets.
        self.n_positions: int = round_up(stop, WIDTH) + 2 * WIDTH + LINE


def _can_join(a: Stage, b: Stage) -> bool:
    is_alike = (a.colour, type(a.group)) == (b.colour, type(b.group))
    return is_alike and a.group.width == b.group.width == 1 and not (a.serial or b.serial)
