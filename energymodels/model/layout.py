"""One numbering of all the units, and all the statistics, of a model."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from energymodels.numerics.arrays import Array, offsets
from energymodels.numerics.checks import listing
from energymodels.units import Group

__all__ = ["Layout"]


class Layout:
    """Units are numbered group by group. A feature is one statistic of one unit.

    A matrix of features has a row for each state. NaN marks a unit whose value is not known.
    """

    def __init__(self, groups: Iterable[Group]) -> None:
        self.groups = tuple(groups)
        self.fits_int8 = all(map(_fits_int8, self.groups))
        sizes = [group.size for group in self.groups]
        self._unit_starts = offsets(sizes)
        self.n_units = int(self._unit_starts[-1])
        # For each unit:
        self.group_of = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        self.hidden = np.array([group.hidden for group in self.groups], bool)[self.group_of]
        self.n_states = np.array([group.n_states for group in self.groups], np.int32)[self.group_of]
        self.is_gaussian = np.array([g.is_gaussian for g in self.groups], bool)[self.group_of]
        self.is_unbounded = np.array([g.is_unbounded for g in self.groups], bool)[self.group_of]
        self.widths = np.array([group.width for group in self.groups], np.int32)[self.group_of]
        starts = offsets(self.widths)
        self.first_feature = starts[:-1]
        self.n_features = int(starts[-1])
        # For each feature:
        self.unit_of = np.repeat(np.arange(self.n_units, dtype=np.int32), self.widths)
        # For each group's name:
        bounds = zip(self.groups, self._unit_starts, self._unit_starts[1:], strict=False)
        self.units = {group.name: slice(int(low), int(high)) for group, low, high in bounds}
        self.features = {
            name: slice(int(starts[span.start]), int(starts[span.stop]))
            for name, span in self.units.items()
        }

    def name_units(self, units: Iterable[int]) -> str:
        units = list(units)
        names = [self._unit_name(unit) for unit in units[:6]]
        return listing(names + units[6:], quote=False)

    def to_features(self, values: Mapping[str, Array], n_rows: int) -> Array:
        """Features from values of shape (rows or 1, size); absent groups are unknown."""
        features = np.full((n_rows, self.n_features), np.nan)
        for group in self.groups:
            if group.name in values:
                x = values[group.name]
                statistics = group.statistics(x).reshape(len(x), group.size * group.width)
                features[:, self.features[group.name]] = statistics
        return features

    def by_group(self, features: Array) -> Iterator[tuple[Group, Array]]:
        """Each group with its part of the last axis, as (..., *group.shape, group.width)."""
        for group in self.groups:
            part = features[..., self.features[group.name]]
            yield group, part.reshape(*features.shape[:-1], *group.shape, group.width)

    def by_kind(self, units: Array) -> Iterator[tuple[Group, Array]]:
        """The groups among these units, each with their features as (units, group.width)."""
        groups = self.group_of[units]
        for index in np.unique(groups):
            group = self.groups[index]
            yield group, self.first_feature[units[groups == index], None] + np.arange(group.width)

    def features_of(self, group: Group, role: str = "bias") -> Array:
        """The features that a group's parameter multiplies. Weights multiply those of its bias."""
        first = self.first_feature[self.units[group.name], None]
        return np.asarray(first + group.slots(role)).ravel()

    def to_values(self, features: Array) -> dict[str, Array]:
        """States as users see them."""
        return {g.name: g.decode(g.values(part)) for g, part in self.by_group(features)}

    def write_values(self, features: Array, table: Array, rows: Array | slice) -> None:
        """Put states into these rows of a table with a column for each unit."""
        for group, part in self.by_group(features):
            values = group.values(part).reshape(len(features), group.size)
            table[rows, self.units[group.name]] = values

    def unknown_units(self, features: Array) -> Array:
        unknown: Array = np.isnan(features)
        return unknown if self.n_features == self.n_units else unknown.take(self.first_feature, -1)

    def spell_out_powers(self, products: Array) -> tuple[Array, Array, Array]:
        """Rewrite xᵏ as Σ levelᵏ·[x = level], for finite units that have x among their statistics.

        From sorted rows of features: new rows, the row that each came from, and its factor.
        """
        rows, factors = np.arange(len(products)), np.ones(len(products))
        for group in (group for group in self.groups if group.first_indicator):
            firsts, levels = self.first_feature[self.units[group.name]], np.asarray(group.levels)
            for column in range(1, products.shape[1]):
                x = products[:, column]
                repeats = (x == products[:, column - 1]) & np.isin(x, firsts)
                counts = np.where(repeats, len(levels), 1)
                source = np.repeat(np.arange(len(products)), counts)
                states = np.arange(len(source)) - offsets(counts)[source]
                products, rows, factors = products[source], rows[source], factors[source]
                same = repeats[source, None] & (products == x[source, None])
                products += same * (1 + states[:, None])
                factors *= levels[states] ** same.sum(axis=1)
        return products, rows, factors

    def _unit_name(self, unit: int) -> str:
        index = int(self.group_of[unit])
        return self.groups[index].unit_name(int(unit - self._unit_starts[index]))


def _fits_int8(group: Group) -> bool:
    return group.levels is not None and all(x % 1 == 0 and -128 <= x < 128 for x in group.levels)
