"""Units that are summed out in closed form: an independent layer, and jointly Gaussian units."""

import functools

import numpy as np
from scipy import sparse

from energymodels.exact import _math_kernels as kernels
from energymodels.exact.gaussian import DensePrecision, SparsePrecision
from energymodels.exact.graph import Graph
from energymodels.exact.remainder import Expansion, Remainder
from energymodels.exact.weights import Weights, as_index
from energymodels.model.polynomial import Polynomial
from energymodels.numerics.arrays import Array, offsets
from energymodels.units import Group

__all__ = ["Layer", "choose_layer", "is_gated"]


class Layer:
    """The distribution of some `independent` and `joint` units, given all the others.

    The columns of fields and means are `features`.
    """

    def __init__(self, weights: Weights, independent: Array, joint: Array, is_sparse: bool) -> None:
        self._weights, self._is_sparse = weights, is_sparse
        layout = weights.polynomial.layout
        kinds = list(layout.by_kind(independent))
        # The features x of the joint units; those for x² follow each.
        self.joint = layout.first_feature[joint]
        parts = [*(f.ravel() for _, f in kinds), (self.joint[:, None] + [0, 1]).ravel()]
        self.features = np.concatenate(parts)
        self.columns = as_index(self.features)
        bounds = offsets([len(part) for part in parts]).tolist()
        *columns, both = map(slice, bounds, bounds[1:])
        self._values, self._squares = (slice(both.start + i, None, 2) for i in (0, 1))
        self._kinds = [(group, part) for (group, _), part in zip(kinds, columns, strict=True)]
        self.remainder = Remainder(weights, self.features)
        lowers = {group.setting if _has_two_values(group) else None for group, _ in kinds}
        # If the units all have the same two values, the one that is not 1.
        self.lower = lowers.pop() if len(lowers) == 1 and not len(joint) else None

    def log_weight(self, expansion: Expansion) -> Array:
        """The log-weight of each row, with the layer summed out."""
        total, field = expansion.strict_constant(), expansion.field
        for group, part in self._kinds:
            if _has_two_values(group):
                scratch = np.empty(2 * kernels.SEGMENT)
                kernels.add_log_normalisers(field[:, part].ravel(), group.setting, total, scratch)
            else:
                total += group.log_normaliser(_by_unit(field[:, part], group)).sum(axis=1)
        if len(self.joint):
            precision, pull = self._precision(expansion), field[:, self._values]
            total += 0.5 * (precision.solve(pull) * pull).sum(axis=1)
            total += 0.5 * (len(self.joint) * np.log(2 * np.pi) - precision.log_determinant)
        return total

    def mean(self, expansion: Expansion, with_variances: bool = True) -> Array:
        """The joint units' x² may leave out their variances, unless the model reads them."""
        field, means = expansion.field, np.empty_like(expansion.field)
        for group, part in self._kinds:
            if _has_two_values(group):
                means[:, part] = _two_valued_means(field[:, part], group)
            else:
                means[:, part] = group.mean(_by_unit(field[:, part], group)).reshape(len(field), -1)
        if len(self.joint):
            precision, each = self._precision(expansion), np.arange(len(self.joint))
            self._write_joint(means, precision.solve(field[:, self._values]))
            if with_variances or self._weights.polynomial.derived(is_gated):
                means[:, self._squares] += precision.covariances(each, each)
        return means

    def covariances(self, expansion: Expansion, pairs: Array) -> Array:
        """Those of pairs of `joint` features that share a clique, for each row or for all."""
        return self._precision(expansion).covariances(*self.joint.searchsorted(pairs).T)

    def top_log_weight(self, expansion: Expansion) -> Array:
        """For each row, the highest log-weight of any state of the layer."""
        total, field = expansion.strict_constant(), expansion.field
        if self.lower is not None:
            return np.asarray(total + np.maximum(field, self.lower * field).sum(axis=1))
        terms = field * self.mode(expansion)
        # At their mode, the joint units' quadratic terms take away half of their linear ones.
        total += terms[:, : self._values.start].sum(axis=1) + terms[:, self._values].sum(axis=1) / 2
        return total

    def mode(self, expansion: Expansion) -> Array:
        field, best = expansion.field, np.empty_like(expansion.field)
        for group, part in self._kinds:
            x = group.mode(_by_unit(field[:, part], group))
            best[:, part] = group.statistics(x).reshape(len(field), -1)
        if len(self.joint):
            self._write_joint(best, self._precision(expansion).solve(field[:, self._values]))
        return best

    def draw(
        self, expansion: Expansion, rows: Array, features: Array, rng: np.random.Generator
    ) -> None:
        """Into each row of `features`, draw the layer under one of the expansion's `rows`."""
        for group, part in self._kinds:
            field = expansion.field[:, part]
            if _has_two_values(group):  # Several times quicker than the general way.
                means, lower = _two_valued_means(field, group)[as_index(rows)], group.setting
                draws = (rng.uniform(lower, 1, means.shape) < means) * (1 - lower) + lower
            else:
                draws = group.statistics(group.draw(_by_unit(field[rows], group), rng))
            features[:, as_index(self.features[part])] = draws.reshape(len(rows), -1)
        if len(self.joint):
            if self._weights.polynomial.derived(is_gated):
                expansion, rows = expansion.take(rows), np.arange(len(rows))
            precision = self._precision(expansion)
            x = precision.solve(expansion.field[:, self._values])[rows]
            x += precision.correlate(rng.standard_normal(x.shape[::-1]).T)
            features[:, as_index(self.joint)], features[:, as_index(self.joint + 1)] = x, x**2

    def _write_joint(self, features: Array, x: Array) -> None:
        features[:, self._values], features[:, self._squares] = x, x**2

    def _precision(self, expansion: Expansion) -> DensePrecision | SparsePrecision:
        if not self._weights.polynomial.derived(is_gated):
            return self._fixed_precision
        squares, cross, each = expansion.field[:, self._squares], expansion.cross, self.joint
        if (squares == squares[0]).all() and (cross == cross[0]).all():
            squares, cross = squares[:1], cross[:1]
        half = np.tile(-0.5 * self._dense_couplings, (len(squares), 1, 1))
        half[:, np.arange(len(each)), np.arange(len(each))] = -squares
        ends = (self.remainder.cross_ends - self._values.start) // 2
        np.subtract.at(half.transpose(1, 2, 0), tuple(ends.T), cross.T)
        return DensePrecision(half + half.mT)

    @functools.cached_property
    def _dense_couplings(self) -> Array:
        block = self._weights.block(self.joint, self.joint)
        return np.asarray(block.toarray() if sparse.issparse(block) else block)

    @functools.cached_property
    def _fixed_precision(self) -> DensePrecision | SparsePrecision:
        own = -2 * self._weights.linear[self.joint + 1]
        if not self._is_sparse:
            return DensePrecision((np.diag(own) - self._dense_couplings)[None])
        # Built from entries, because sparse arithmetic would drop the couplings that are 0.
        pairs, each = self._weights.pairs[self.joint][:, self.joint].tocoo(), np.arange(len(own))
        ends = tuple(np.concatenate([end, each]) for end in pairs.coords)
        return SparsePrecision(sparse.coo_array((np.concatenate([-pairs.data, own]), ends)))


def is_gated(polynomial: Polynomial) -> bool:
    """Whether the precision of the Gaussian units depends on other units."""
    layout = polynomial.layout
    slot = np.arange(layout.n_features) - layout.first_feature[layout.unit_of]
    power = np.where(layout.n_states[layout.unit_of] == 0, slot + 1, 0)
    degrees = (power[features] for features in polynomial.monomials.values())
    return any(((each.sum(axis=1) == 2) & (each == 0).any(axis=1)).any() for each in degrees)


def choose_layer(polynomial: Polynomial, graph: Graph, is_read: Array) -> tuple[Array, Array]:
    """The continuous vertices and many finite ones with no neighbour in the layer.

    Finite ones that tables or functions read stay out of it. Also returns the continuous vertices
    that are coupled to each other.
    """
    real = graph.n_states == 0
    beside_reals = graph.matrix() @ real if real.any() else real
    eligible = ~(real | beside_reals | is_read | polynomial.derived(_in_tables)[graph.units])
    (candidates,) = eligible.nonzero()
    # Few neighbours and many states make a unit most worth summing out.
    loss = graph.degrees[candidates] / np.log2(np.maximum(graph.n_states[candidates], 2))
    chosen = graph.independent_set(candidates[np.argsort(loss, kind="stable")])
    return real | chosen, real & beside_reals


def _in_tables(polynomial: Polynomial) -> Array:
    found = np.zeros(polynomial.layout.n_units, bool)
    for tables in polynomial.tables:
        found[tables.units] = True
    return found


def _has_two_values(group: Group) -> bool:
    return group.n_states == 2 and group.width == 1


def _two_valued_means(field: Array, group: Group) -> Array:
    means = np.empty(field.shape)
    kernels.write_means(field.ravel(), group.setting, means.ravel())
    return means


def _by_unit(columns: Array, group: Group) -> Array:
    return columns.reshape(len(columns), -1, group.width)
