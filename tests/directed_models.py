"""Tiny directed models of every sort, and their distributions from the definition alone."""

import itertools

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

import energymodels as em


@em.term(register=False)
def noisy_or(a, b, child, *, leak):
    chance = 1 - np.exp(-(leak**2) - a - 2 * b)
    return -np.log(chance if child else 1 - chance)


def _zoo():
    v, h, g = em.Binary("v", 3), em.Binary("h", 2, hidden=True), em.Binary("g", 2, hidden=True)
    s, c = em.Spin("s", 2, hidden=True), em.Categorical("c", 2, states=["x", "y", "z"])
    n, k = em.Count("n", 2, most=2), em.Categorical("k", 2, hidden=True, states=3)
    y, tied = em.Categorical("y", states=2), em.Param(0.0, name="J")
    deep = em.Model(em.Coupling(v, h), em.Coupling(h, g))
    forbidding = np.array([[0.3, np.inf], [0.0, 1.0]])
    return {
        "deep": deep.directed(),
        "skip": (deep + em.Coupling(v, g)).directed(),
        "kinds": em.Model(em.Coupling(c, s), em.Coupling(n, s), em.Coupling(s, k[:1])).directed(),
        "autoregressive": em.Model(
            em.Coupling(v, v), em.Coupling(c, c), em.Coupling(v, c)
        ).directed(),
        "lateral": em.boltzmann(3, 3).directed(),
        "tied": em.Model(
            em.Product(v[1:], h, weight=tied),
            em.Product(v[:-1], h, weight=tied),
            em.Coupling(h, g, mask=sparse.eye_array(2)),
        ).directed(),
        "gated": (deep + em.Product(v[:2], h, g)).directed(),
        "tables": em.Model(
            em.Table(k[0], k[1]), em.Table(c, k), em.Table(v[0], v[1], energy=em.Fixed(forbidding))
        ).directed(),
        "spin tables": em.Model(em.Table(v[:2], s), em.Table(s[1], s[0])).directed(),
        "function": em.Model(noisy_or(h[0], h[1], v, leak=0.5)).directed(),
        "dbn": deep.directed(keep_top=True),
        "labelled dbn": (deep + em.Coupling(y, g)).directed(keep_top=["g", "h", "y"]),
    }


ZOO = _zoo()


def randomised(model, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    theta = model.parameter_vector()
    return model.with_parameter_vector(spread * rng.normal(size=len(theta)))


def all_states(model):
    """Every state as each group's positions, (state, unit), and as users write it."""
    groups = list(model.groups.values())
    grid = np.array(
        list(itertools.product(*(range(g.n_states) for g in groups for _ in range(g.size))))
    )
    parts = np.split(grid, np.cumsum([g.size for g in groups])[:-1], axis=1)
    positions = {g.name: part for g, part in zip(groups, parts, strict=True)}
    return positions, {
        g.name: g.decode(g.levels[positions[g.name]]).reshape(-1, *g.shape) for g in groups
    }


def log_weights(model, order=None, top=()):
    """log p*(x) for `all_states`: each unit's cliques are normalised over that unit's states."""
    order, top = (model.order, model.top) if order is None else (order, top)
    base = model.undirected().given(None)
    units = [(name, unit) for name in base.groups for unit in range(base.groups[name].size)]
    rank = {unit: order.index(unit[0]) * 1000 + unit[1] for unit in units}
    shape = [base.groups[name].n_states for name, _ in units]
    state = all_states(base)[1]
    total = -base.energy(state).reshape(shape)
    for axis, unit in enumerate(units):
        if unit[0] in top:
            continue
        mine = _own_log_weight(base, unit, state).reshape(shape)
        for term in base.terms:
            is_coupling = isinstance(term, em.Coupling)
            chosen = term.members if is_coupling else [part.units for part in term.selections]
            members = zip(term.groups, chosen, strict=True)
            ranks = np.broadcast_arrays(*(order.index(g.name) * 1000 + m for g, m in members))
            kept = term.keeping(np.max(ranks, axis=0) == rank[unit])
            if kept.n_cliques:
                params = {r: base.parameters[n] for r, n in base.parameter_names(term).items()}
                values = [g.encode("x", state[g.name]).reshape(total.size, -1) for g in term.groups]
                mine = mine - kept.energy(values, params).reshape(shape)
        total = total - logsumexp(mine, axis=axis, keepdims=True)
    return total.ravel()


def _own_log_weight(model, unit, state):
    group = model.groups[unit[0]]
    params = {role: model.parameters[name] for role, name in model.parameter_names(group).items()}
    energies = group.energy(group.encode("x", state[group.name]), params)
    return -energies.reshape(len(energies), -1)[:, unit[1]]
