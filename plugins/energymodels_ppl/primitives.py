"""The statements of a program other than those that declare variables."""

import contextlib
import numbers
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import special

import energymodels as em
from energymodels_ppl.algebra.expr import Expr, array, broadcast_shapes, numeric, truth
from energymodels_ppl.algebra.functions import exp, sigmoid, softmax, where
from energymodels_ppl.algebra.nodes import (
    Apply,
    Node,
    Reduce,
    Use,
    apply,
    constant,
    is_call,
)
from energymodels_ppl.algebra.sources import Array, Parameter, Shape, as_evidence, as_numbers
from energymodels_ppl.compiler.pieces import Piece
from energymodels_ppl.trace import Plate, Site, Tracer, current
from energymodels_ppl.variables import aligned

__all__ = ["constrain", "deterministic", "factor", "param", "plate", "scope"]


class _Constraint(NamedTuple):
    suffix: str
    to_real: Callable[[Array], Array]
    from_real: Callable[[Expr], Expr]


_CONSTRAINTS = {
    None: _Constraint("", np.asarray, array),
    "positive": _Constraint(".log", np.log, exp),
    "unit_interval": _Constraint(".logit", special.logit, sigmoid),
    "simplex": _Constraint(".logits", np.log, softmax),
}
_PRODUCTS = ("multiply", "divide", "power")
_SMOOTH = ("add", "exp", "expm1", "log", "log1p", "sigmoid", "softplus", "sqrt", "tanh")


def factor(name: Any, log_weight: Any = None) -> None:
    """Add the sum of `log_weight` to the log-weight of every state. The name may be left out."""
    tracer, name, x = _named("factor", name, log_weight)
    tracer.add(Site(name, [Piece((numeric(x).node,), x.shape)]))


def constrain(name: Any, condition: Any = None) -> None:
    """Forbid the states in which any entry of `condition` is false. The name may be left out."""
    tracer, name, x = _named("constrain", name, condition)
    _check_attainable(tracer, name, x.node)
    tracer.add(Site(name, list(_requirements(truth(x).node, x.shape))))


def deterministic(name: str, value: Any) -> Expr:
    """Name an expression, so that draws hold it and `condition` and `do` can refer to it."""
    tracer, x = current("deterministic"), array(value)
    name = tracer.full_name(name)
    site, plates = Site(name), tracer.plates_of(len(tracer.plate_shape))
    # The plates' axes come last, unless the value has axes of its own after them.
    for start in range(x.ndim - len(plates), -1, -1):
        if all(p is None or p.size == n for p, n in zip(plates, x.shape[start:], strict=False)):
            site.plates = (None,) * start + plates
            break
    if name in tracer.interventions:
        is_set, setting = _read(site, x, tracer.interventions[name])
        x = where(is_set, setting, x)
    if name in tracer.conditions:
        is_known, known = _read(site, x, tracer.conditions[name])
        site.observed = {}
        if is_known.any():
            _check_attainable(tracer, name, (x == known).ravel()[is_known.ravel()].node)
        site.observed_pieces = list(_requirements(where(is_known, x == known, 1).node, x.shape))
    site.values = {name: x}
    tracer.add(site)
    return x


def param(
    name: str,
    value: Any = None,
    *,
    shape: int | Iterable[int] | None = None,
    constraint: str | None = None,
) -> Expr:
    """Numbers that `em.fit` learns, starting from `value`, or where it chooses for a `shape`.

    With the `constraint` "positive", "unit_interval" or "simplex", the model holds their
    logarithms or log-odds, as "name.log", "name.logit" or "name.logits"; `params` undoes that.
    """
    tracer = current("param")
    name = tracer.full_name(name)
    if constraint not in _CONSTRAINTS:
        raise ValueError(f"constraint is {constraint!r}; expected one of {list(_CONSTRAINTS)}")
    if value is None and shape is None:
        raise TypeError(f"the param {name!r} needs a value or a shape")
    suffix, to_real, from_real = _CONSTRAINTS[constraint]
    start = np.zeros(())
    if value is not None:
        numbers = np.asarray(em.Param(value, name).value, np.float64)
        with np.errstate(all="ignore"):
            start = to_real(numbers)
        is_valid = bool(np.isfinite(start).all())
        if constraint == "simplex":
            is_valid = is_valid and numbers.ndim > 0 and np.allclose(numbers.sum(-1), 1, atol=0.02)
        if not is_valid:
            raise ValueError(
                f"the param {name!r} starts at {np.array2string(numbers, threshold=8)}; expected "
                "finite numbers" + f" inside the range of {constraint!r}" * bool(constraint)
            )
    start = np.broadcast_to(start, start.shape if shape is None else em.Binary(name, shape).shape)
    if name in tracer.trace.params:
        earlier, x = tracer.trace.params[name]
        if earlier.name == name + suffix and np.array_equal(earlier.value, start):
            return x
        raise ValueError(f"the param {name!r} is declared twice, with different values")
    for variable in tracer.trace.owners:
        if variable.is_count:
            raise ValueError(
                f"the param {name!r} comes after the counts {variable.name!r}, which were declared "
                "as inputs that em.fit cannot score; declare params before observing counts"
            )
    parameter = Parameter(name + suffix, start, value is not None)
    tracer.claim({name: None} | {parameter.name: parameter})
    tracer.trace.params[name] = parameter, from_real(Expr.of(parameter))
    return tracer.trace.params[name][1]


@contextlib.contextmanager
def plate(name: str, size: int | Iterable[Hashable], dim: int | None = None) -> Iterator[Array]:
    """Give everything declared inside an axis of independent copies, and yield their positions.

    `size` is a count, or the copies' labels. The first plate takes the last axis of a batch, a
    plate inside it the one before, and so on, unless a negative `dim` says otherwise.
    """
    tracer = current("plate")
    tracer.full_name(name)
    labels = None if isinstance(size, numbers.Real) else size
    if labels is not None and not isinstance(labels, set | frozenset):
        labels = tuple(labels)  # type: ignore[arg-type]
    group = em.Binary(name, size if labels is None else len(labels), labels=labels)  # type: ignore[arg-type]
    taken = {other.dim for other in tracer.plates}
    if dim is None:
        dim = max(set(range(-len(taken) - 1, 0)) - taken)
    if not isinstance(dim, int) or dim >= 0 or dim in taken:
        raise ValueError(
            f"dim of the plate {name!r} is {dim!r}; expected a negative axis that no open plate has"
        )
    with tracer.changed(plates=[*tracer.plates, Plate(name, group.size, group.labels, dim)]):
        yield np.arange(group.size)


@contextlib.contextmanager
def scope(prefix: str) -> Iterator[None]:
    """Put "prefix." before the names declared inside, so that a program can be called twice."""
    tracer = current("scope")
    with tracer.changed(prefix=f"{tracer.full_name(prefix)}."):
        yield


def _named(primitive: str, name: Any, value: Any) -> tuple[Tracer, str, Expr]:
    tracer = current(primitive)
    if value is None and not isinstance(name, str):
        name, value = tracer.unused_name(primitive), name
    name, x = tracer.full_name(name), array(value)
    shape = broadcast_shapes(f"{name!r} and its plates", x.shape, tracer.plate_shape)
    return tracer, name, x.broadcast_to(shape)


def _read(site: Site, like: Expr, values: Any) -> tuple[Array, Expr]:
    """Which entries are given, and their values, with 0 for the rest."""
    name, values = site.name, aligned(site.name, values, site.plates)
    group = (
        em.Categorical(name, like.shape, states=like.states)
        if like.states
        else em.Gaussian(name, like.shape)
    )
    x = as_numbers(group, as_evidence(group, values))
    return ~np.isnan(x), array(np.nan_to_num(x)).labelled(like.states)


def _check_attainable(tracer: Tracer, name: str, condition: Node) -> None:
    """Refuse an equation that real variables meet with a probability of 0."""

    def is_free(use: Use) -> bool:
        site = tracer.trace.owners.get(variable := use.leaf.variable)
        return not (variable.group.n_states or site is None or site.observed or site.held)

    def is_smooth(node: Node) -> bool:
        """Whether it has no flat stretch, as `floor` or a factor that can be 0 would give it."""
        if not any(map(is_free, node.variables)):
            return True
        if isinstance(node, Apply | Reduce):
            is_product = node.name in _PRODUCTS and all(map(is_free, node.variables))
            return (is_product or node.name in _SMOOTH) and all(map(is_smooth, node.children))
        return not any(is_free(use) for index in node.children[1:] for use in index.variables)

    if isinstance(condition, Apply | Reduce) and condition.name == "minimum":
        for conjunct in condition.children:
            _check_attainable(tracer, name, conjunct)
    elif is_call(condition, "equal") and all(map(is_smooth, condition.arguments)):
        for leaf, _ in filter(is_free, condition.variables):
            raise ValueError(
                f"{name!r} asks for an exact equality of the real variable {leaf.variable.name!r}, "
                "which has the probability 0. Observe the value through a little noise, as in "
                "ppl.observe(name, ppl.Normal(value, 0.01), target), or solve for one variable"
            )


def _requirements(condition: Node, shape: Shape) -> Iterator[Piece]:
    """A piece for each conjunct, with a distance that lets chains find the allowed states."""
    if isinstance(condition, Apply | Reduce) and condition.name == "minimum":
        shape += (condition.length,) if isinstance(condition, Reduce) else ()
        for conjunct in condition.children:
            yield from _requirements(conjunct, shape)
    else:
        distance = apply("equal", condition, constant(0))
        if is_call(condition, "equal", "less", "less_equal"):
            a, b = condition.arguments
            gap = apply("absolute", apply("add", a, apply("multiply", constant(-1), b)))
            distance = apply("weigh", distance, apply("maximum", gap, constant(1)))
        yield Piece((apply("require", distance),), shape)
