"""Starting a deep belief network from a stack of RBMs."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from energymodels.engine.network import Networks
from energymodels.engine.particles import Particles, issue_jobs
from energymodels.learning.interrupt import Interrupted
from energymodels.learning.optimizers import Adam
from energymodels.learning.problem import Problem
from energymodels.model.data import Rows
from energymodels.model.directed import Directed
from energymodels.model.model import Model
from energymodels.model.order import group_graph
from energymodels.numerics.arrays import Array
from energymodels.terms import Term
from energymodels.units import Group

__all__ = ["Codes", "pretrained"]

# A layer that starts as the one below it is near an optimum, and takes smaller steps. Its spare
# units start nearly silent, with fields of about this spread.
_WARM_RATE, _SPARE_BIAS, _SPARE_NOISE = 0.05, -4.0, 0.1


class Codes(Rows):
    """Rows for a `part` of a model, whose hidden groups are drawn afresh from q whenever read."""

    def __init__(self, whole: Rows, model: Directed, part: Model) -> None:
        vars(self).update(vars(whole))
        self._whole, self._model, self.layout = whole, model, part.layout
        self.groups = [group for group in part.groups.values() if not group.hidden]
        self.visible = [group for group in self.groups if group.name not in model.inputs]
        self._drawn = [group for group in self.visible if group.name in model.recognised]
        self._networks = Networks(model) if self._drawn else None
        self.has_missing &= len(self._drawn) < len(self.visible)

    def take(self, rows: Array | slice, rng: np.random.Generator | None = None) -> dict[str, Array]:
        values = self._whole.take(rows, rng)
        if self._networks:
            n_rows = len(next(iter(values.values())))
            particles = Particles(self._networks, rng or np.random.default_rng(0), n_rows)
            particles.load(values)
            issue_jobs(particles.recognise())
            values |= particles.values(self._drawn)
        return {group.name: values[group.name] for group in self.groups}

    def conditions(self, rows: Array | slice) -> dict[str, Array]:
        return self._whole.conditions(rows)


def pretrained(problem: Problem, options: Mapping[str, Any], rng: np.random.Generator) -> Model:
    """From the bottom up, train each layer that has unset weights, and give q the same weights.

    A layer is a hidden group with those of its children that no lower one has taken.
    """
    from energymodels.learning.fit import fit

    def trained(part: Model, model: Directed, below: Model | None) -> Model:
        weights = {name for term in part.terms for name in part.parameter_names(term).values()}
        frozen = [name for name in part.parameters if not problem.scales[model.entries[name]].any()]
        if not (weights & part.unset).difference(frozen):
            return part
        settings: dict[str, Any] = {
            "weights": problem.weights,
            "frozen": frozen,
            "backend": problem.backend,
        }
        if below and not frozen and (start := _upside_down(below, part, rng)):
            part = start
            settings["optimizer"] = Adam(_WARM_RATE / math.sqrt(part.layout.n_units))
        result = fit(part, Codes(problem.rows, model, part), **(settings | dict(options)), seed=rng)
        if result.interrupted:
            raise Interrupted(_with_learned(model, result.model.parameters))
        return result.model

    model = problem.model
    assert isinstance(model, Directed)
    graph, taken, exposed = group_graph(model), {*model.inputs, *model.top}, []
    layer = None
    for name in model.recognised:
        lower = model.order[model.order.index(name) + 1 :]
        children = [other for other in lower if other in graph[name] and other not in taken]
        if children:
            layer = trained(
                model.only([*model.inputs, *children, name], visible=children), model, layer
            )
            own = layer.parameter_names(layer.groups[name]).values()
            found = {key: x for key, x in layer.parameters.items() if key not in own}
            mirrored = {k: x for k, x in _as_recognition(model, layer, name) if k in model.unset}
            model = _with_learned(model, found | mirrored)
            taken.update(children)
            exposed.append(name)
    top = model.only(model.top_model().groups, visible=exposed)
    if any(not group.hidden for name, group in top.groups.items() if name in model.top):
        model = _with_learned(model, trained(top, model, layer).parameters)
    return model


def _upside_down(below: Model, part: Model, rng: np.random.Generator) -> Model | None:
    """`part` started as the RBM below it turned over, if its hidden group has room for that.

    It then begins with the prior that it replaces, and the stack with that RBM's likelihood.
    """
    if not (_is_plain_rbm(below) and _is_plain_rbm(part)):
        return None
    data, codes = sorted(below.groups.values(), key=lambda group: group.hidden)
    shared, upper = sorted(part.groups.values(), key=lambda group: group.hidden)
    if shared.name != codes.name or upper.kind != data.kind or upper.size < data.size:
        return None

    def bias(model: Model, group: Group) -> Array:
        return model.coefficients[model.layout.features[group.name]]

    def name(role: str, of: Group | Term) -> str:
        return part.parameter_names(of)[role]

    (old,), (new,) = below.terms, part.terms
    weight = below.parameters[below.parameter_names(old)["weight"]]
    weight = np.broadcast_to(weight, old.shape).transpose(
        (1, 0) if old.groups[1].name == codes.name else (0, 1)
    )
    spare = upper.size - data.size
    weight = np.hstack(
        [weight, rng.normal(0, _SPARE_NOISE / math.sqrt(codes.size), (codes.size, spare))]
    )
    values = {
        name("weight", new): weight if new.groups[0].name == codes.name else weight.T,
        name("bias", shared): bias(below, codes).reshape(codes.shape),
        name("bias", upper): np.append(bias(below, data), np.full(spare, _SPARE_BIAS)).reshape(
            upper.shape
        ),
    }
    if any(part.parameters[key].shape != x.shape for key, x in values.items()):
        return None
    return part.with_parameters(values) if name("bias", upper) in part.unset else None


def _is_plain_rbm(model: Model) -> bool:
    """Whether it is one visible and one hidden group of bits, with every pair joined."""
    groups = model.groups.values()
    if sorted((group.kind, group.hidden) for group in groups) != [
        ("binary", False),
        ("binary", True),
    ]:
        return False
    sizes = tuple(group.size for term in model.terms for group in term.groups)
    is_whole = all(
        np.array_equal(x.units.ravel(), np.arange(x.group.size))
        for t in model.terms
        for x in t.selections
    )
    return (
        is_whole
        and model.family == "rbm"
        and [(t.kind, t.shape, t.n_cliques) for t in model.terms]
        == [("coupling", sizes, math.prod(sizes))]
    )


def _as_recognition(model: Directed, layer: Model, name: str) -> Iterator[tuple[str, Array]]:
    """The values that make q draw a group as it is drawn in its layer."""
    inverse = model.recognition
    assert inverse is not None
    for role, key in inverse.parameter_names(inverse.groups[name]).items():
        yield key, layer.parameters[layer.parameter_names(layer.groups[name])[role]]
    originals = [term for term in layer.terms if name in (group.name for group in term.groups)]
    for mirror in inverse.terms:
        for term in originals:
            pairs = zip(term.selections, mirror.selections, strict=False)
            if term.kind == mirror.kind and all(a.units is b.units for a, b in pairs):
                value = layer.parameters[layer.parameter_names(term)["weight"]]
                yield inverse.parameter_names(mirror)["weight"], value
                originals.remove(term)
                break


def _with_learned(model: Directed, values: Mapping[str, Array]) -> Directed:
    return model.with_parameters({name: x for name, x in values.items() if name not in model.fixed})
