"""Children's log-normalisers as terms, which turn a directed model into an undirected one."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import sparse

from energymodels.model.conditional import Conditional, Links
from energymodels.model.layout import Layout
from energymodels.model.model import Model
from energymodels.model.summed_normalisers import SummedNormalisers
from energymodels.numerics.arrays import Array, offsets
from energymodels.parameters import Fixed
from energymodels.terms import Monomials, Table, Term
from energymodels.units import Group, Selection

__all__ = ["NoJointError", "normalisers"]

# Tables over the parents' states may have this many cells in all for one group: where sums of
# weights could serve instead, and where nothing else can.
_FEW_CELLS, _MOST_CELLS = 2**16, 2**24
# Tables this small are allowed however many there are.
_FEW_CELLS_EACH = 64


class NoJointError(ValueError):
    """Some child's normaliser cannot be written as a term."""


def normalisers(conditional: Conditional, model: Model) -> Iterator[Term | Model]:
    """Terms and constants whose energy is Σᵢ log Σₓ exp(−Eᵢ(x, parents of i))."""
    layout, coefficients, group = model.layout, model.coefficients, conditional.group
    is_linear = not conditional.tables and all(
        links.parents.shape[1] == 1 and np.isin(links.slots, group.slots("bias")).all()
        for links in conditional.products
    )
    if is_linear and group.is_gaussian:
        yield from _quadratic(conditional, layout, coefficients)
        return
    children, parents = conditional.edges()
    families = sparse.csr_array(
        (np.ones(len(children), bool), (children, layout.unit_of[parents])),
        (group.size, layout.n_units),
    )
    log_cells = families @ np.log(np.where(layout.n_states, layout.n_states, 1e9))
    n_cells = np.exp(np.minimum(log_cells, 50)).sum()
    if n_cells <= max(_FEW_CELLS if is_linear else _MOST_CELLS, _FEW_CELLS_EACH * group.size):
        yield from _tabulated(conditional, families, layout, coefficients)
    elif is_linear and (group.n_states or (coefficients[conditional.own[:, 1]] <= 0).all()):
        weights = _weight_matrix(conditional, layout, coefficients)
        yield SummedNormalisers(group, coefficients[conditional.own], weights, layout)
    else:
        raise NoJointError(
            f"this query needs the normalisers of {group.name!r} as tables, since its terms are "
            f"not all pairwise, but its parents are continuous or have over {_MOST_CELLS:,} "
            "states. Such a model can be trained, scored, and sampled with only its roots given"
        )


def _tabulated(
    conditional: Conditional, families: sparse.csr_array, layout: Layout, coefficients: Array
) -> Iterator[Term | Model]:
    """One table for all the children whose parents come from the same groups."""
    counts = (
        families @ sparse.csr_array(np.eye(len(layout.groups), dtype=int)[layout.group_of])
    ).toarray()
    signatures, labels = np.unique(counts, axis=0, return_inverse=True)
    for label, part in enumerate(conditional.split(labels.ravel())):
        groups = [
            layout.groups[i] for i in np.repeat(np.arange(counts.shape[1]), signatures[label])
        ]
        members = families[labels.ravel() == label].indices.reshape(len(part.own), len(groups))
        shape = [group.n_states for group in groups]
        states = np.indices(shape).reshape(len(shape), math.prod(shape))
        columns = [
            g.statistics(np.asarray(g.levels)[s]) for g, s in zip(groups, states, strict=True)
        ]
        features = np.hstack([np.zeros((states.shape[1], 0)), *columns])
        energies = _on_axes(part, members, groups, layout).log_normaliser(features, coefficients).T
        if not groups:
            yield Model(constant=float(energies.sum()))
            continue
        selections = [_select(g, units, layout) for g, units in zip(groups, members.T, strict=True)]
        yield Table(*selections, energy=Fixed(energies.reshape(-1, *shape)))


def _on_axes(part: Conditional, members: Array, groups: list[Group], layout: Layout) -> Conditional:
    """The conditional with each child's k-th parent replaced by one unit that stands for all."""
    keys = (np.arange(len(members))[:, None] * layout.n_units + members).ravel()
    starts = offsets([group.width for group in groups])

    def moved(links: Links) -> Links:
        units = layout.unit_of[links.parents]
        axes = np.searchsorted(
            keys, links.children[:, None].astype(np.int64) * layout.n_units + units
        )
        slots = links.parents - layout.first_feature[units]
        return links._replace(parents=starts[axes % max(len(groups), 1)] + slots)

    return part.mapped(moved)


def _weight_matrix(
    conditional: Conditional, layout: Layout, coefficients: Array
) -> sparse.csr_array:
    """The weights of a conditional of pairs, as (parent's feature, child's statistic)."""
    matrix = sparse.csr_array((layout.n_features, conditional.own.size))
    for links in conditional.products:
        ends = links.parents[:, 0], links.children * conditional.group.width + links.slots
        matrix += sparse.csr_array((coefficients[links.spots], ends), matrix.shape)
    return matrix


def _quadratic(
    conditional: Conditional, layout: Layout, coefficients: Array
) -> Iterator[Term | Model]:
    """A Gaussian child's is σ²(b + w·parents)²/2 + constant, which keeps closed forms open."""
    own = conditional.checked(coefficients[conditional.own])
    variances, weights = -0.5 / own[:, 1], _weight_matrix(conditional, layout, coefficients)[:, ::2]
    yield Model(constant=float(conditional.group.log_normaliser(own).sum()))
    used = np.unique(weights.nonzero()[0])
    weights = weights[used]
    pairs = sparse.triu(weights @ sparse.diags_array(variances) @ weights.T, format="coo")
    yield from _products(used[None], -(weights @ (variances * own[:, 0])), layout)
    halves = np.where(pairs.row == pairs.col, 0.5, 1.0)
    yield from _products(used[np.array(pairs.coords)], -halves * pairs.data, layout)


def _products(features: Array, weights: Array, layout: Layout) -> Iterator[Term]:
    """The log-weights weight·Π feature, for features of shape (factor, clique)."""
    units = layout.unit_of[features]
    signatures, labels = np.unique(layout.group_of[units], axis=1, return_inverse=True)
    for label, signature in enumerate(signatures.T):
        mine = labels.ravel() == label
        members = zip(signature, units[:, mine], strict=True)
        selections = [_select(layout.groups[index], each, layout) for index, each in members]
        slots = (features - layout.first_feature[units])[:, mine]
        yield _Products(selections, slots, weights[mine])


def _select(group: Group, units: Array, layout: Layout) -> Selection:
    return Selection(group, units - layout.units[group.name].start)


class _Products(Term):
    """E = −w·Π statistic on each clique, where each unit's statistic is the one in `slots`."""

    kind = "statistics"

    def __init__(self, selections: Sequence[Selection], slots: Array, weights: Array) -> None:
        super().__init__(selections)
        self._set_members([selection.units for selection in selections])
        self._slots, self.params = slots, {"weight": Fixed(weights)}

    def energy(self, values: Sequence[Array], params: Mapping[str, Array]) -> Array:
        product = -params["weight"]
        for group, x, units, slots in zip(
            self.groups, values, self.members, self._slots, strict=True
        ):
            product = product * group.statistics(x)[:, units, slots]
        return np.asarray(product.sum(axis=1))

    def expand(self, params: Mapping[str, Array]) -> Iterator[Monomials]:
        yield Monomials("weight", self._entries(params["weight"]), self.members, list(self._slots))
