"""`@term` and `@constraint`: a new kind of energy term from one function."""

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, overload

from energymodels.numerics.arrays import Array
from energymodels.numerics.checks import listing, unknown_name
from energymodels.parameters import Param
from energymodels.registry import TERMS
from energymodels.terms.evaluator import Evaluator, Operand, compile_evaluator
from energymodels.terms.function import FunctionTerm
from energymodels.units.group import Selection

__all__ = ["Formula", "constraint", "term"]

Function = Callable[..., Any]


class Formula:
    """A kind of term. Call it on selections and parameters to get a term; see `term`."""

    def __init__(
        self,
        function: Function,
        *,
        name: str | None = None,
        vectors: Iterable[str] = (),
        fixed: Iterable[str] = (),
        gradients: Mapping[str, Function] | None = None,
        check: Function | None = None,
        options: Mapping[str, Any] | None = None,
        register: bool = True,
        is_constraint: bool = False,
    ) -> None:
        self.function = getattr(function, "py_func", function)
        if not inspect.isfunction(self.function):
            raise TypeError(
                f"em.term takes a function, and got {function!r}; "
                "pass its settings by keyword, as in @em.term(name='spring')"
            )
        functools.update_wrapper(self, self.function, updated=())
        self.kind, self.is_constraint = name or self.function.__name__, is_constraint
        self.arguments, self.defaults = _read_signature(self.function)
        self.vectors = self._named("vectors", vectors)
        self.fixed = frozenset(self.defaults) if is_constraint else self._named("fixed", fixed)
        self.gradients = {key: getattr(f, "py_func", f) for key, f in (gradients or {}).items()}
        for key in self._named("gradients", self.gradients):
            arguments, defaults = _read_signature(self.gradients[key])
            if key in self.vectors or (arguments, [*defaults]) != (
                self.arguments,
                [*self.defaults],
            ):
                raise TypeError(
                    f"the gradient for {key!r} must take the same arguments as {self.kind}, "
                    f"and {key!r} must be a single number"
                )
        self.check, self.options = check, dict(options or {})
        self._compiled: dict[Any, Evaluator] = {}
        # For each structure of tables, the products that random parameters have needed.
        self.probed: dict[Hashable, Array] = {}
        if register:
            TERMS.register(self.kind, self)

    def __call__(self, *arguments: Any, **params: Any) -> FunctionTerm:
        if len(arguments) != len(self.arguments):
            raise TypeError(
                f"{self.kind} takes {len(self.arguments)} selections ({listing(self.arguments)}), "
                f"and got {len(arguments)}; pass parameters by keyword"
            )
        for role in params.keys() - self.defaults.keys():
            raise unknown_name(self.kind, role, self.defaults)
        return FunctionTerm(self, arguments, self.defaults | params)

    def __repr__(self) -> str:
        return f"<term {self.kind}{inspect.signature(self.function)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """By value, so that a term from a script or notebook can go to another process."""
        import cloudpickle

        return _unpickled, (cloudpickle.dumps(vars(self) | {"_compiled": {}, "probed": {}}),)

    def is_same_as(self, other: object) -> bool:
        """Whether another formula is this definition run again, with the same enclosed values."""
        return other is self or (
            isinstance(other, Formula) and self._definition() == other._definition()
        )

    def restore(
        self,
        selections: Sequence[Selection],
        params: Mapping[str, Param],
        arrays: Mapping[str, Array],
        **options: Any,
    ) -> FunctionTerm:
        """The term that a model file describes."""
        return FunctionTerm.from_saved(self, selections, params, arrays)

    def evaluator(self, operands: tuple[Operand, ...], gradient: str | None = None) -> Evaluator:
        """The evaluator of the function, or of one of its `gradients`, for such arguments."""
        if (key := (operands, gradient)) not in self._compiled:
            function = self.gradients[gradient] if gradient else self.function
            self._compiled.setdefault(
                key, compile_evaluator(function, operands, self.is_constraint)
            )
        return self._compiled[key]

    def _definition(self) -> tuple[Any, ...]:
        import cloudpickle

        code, cells = self.function.__code__, self.function.__closure__ or ()
        enclosed = [cloudpickle.dumps(cell.cell_contents) for cell in cells]
        signature = self.arguments, [*self.defaults], self.vectors, self.is_constraint
        return code.co_code, code.co_consts, code.co_names, enclosed, signature

    def _named(self, setting: str, names: Iterable[str]) -> frozenset[str]:
        chosen = frozenset([names] if isinstance(names, str) else names)
        known = [*self.arguments, *self.defaults]
        for name in sorted(chosen.difference(known)):
            raise unknown_name(f"{setting} of {self.kind}", name, known)
        return chosen


@overload
def term(function: Function, **settings: Any) -> Formula: ...
@overload
def term(function: None = None, **settings: Any) -> Callable[[Function], Formula]: ...
def term(function: Function | None = None, **settings: Any) -> Any:
    """Turn the energy of one clique into a kind of term, which every verb then works on.

    Positional arguments are the clique's values, and keyword-only ones are learnable parameters.
    Returning `inf` forbids a state. The settings are all optional:

    - `vectors`: the arguments that arrive as arrays: the last axis of a selection or a parameter.
    - `fixed`: the parameters that are not learned, unless they are wrapped in `Param`.
    - `gradients`: for some arguments, a function with the same signature that gives ∂E/∂argument.
      The others are differentiated numerically.
    - `name`: what model files call it; the function's own name by default.
    - `check`: is called with each argument's group when a term is declared, and may raise.
    - `options` and `register=False`, for generated functions: JSON values that are saved with
      each term, and passed to the `restore` of whatever else is registered under `name`.

    >>> import energymodels as em
    >>> @em.term
    ... def sides_with_one(a, b, c, *, weight):
    ...     return -weight * max(a * b, a * c)
    >>> s = em.Spin("s", 4)
    >>> model = em.Model(sides_with_one(s[1:-1], s[:-2], s[2:], weight=0.5))
    >>> float(model.energy({"s": [1, 1, -1, -1]}))
    -1.0
    """
    return (
        functools.partial(Formula, **settings)
        if function is None
        else Formula(function, **settings)
    )


@overload
def constraint(function: Function, **settings: Any) -> Formula: ...
@overload
def constraint(function: None = None, **settings: Any) -> Callable[[Function], Formula]: ...
def constraint(function: Function | None = None, **settings: Any) -> Any:
    """Like `term`, for a function that says whether a clique's state is allowed.

    It returns True or False, or else how far the state is from being allowed, where 0 or less
    means that it is. A distance lets chains find their way in to a rare set of allowed states.

    >>> import energymodels as em
    >>> @em.constraint
    ... def is_affordable(cost, *, budget):
    ...     return cost - budget
    >>> x = em.Binary("x", 3)
    >>> model = em.Model(is_affordable(em.Sum(x, weight=[2, 3, 4]), budget=5))
    >>> model.energy({"x": [[1, 1, 0], [0, 1, 1]]}).tolist()
    [0.0, inf]
    """
    return term(function, is_constraint=True, **settings)


def _read_signature(function: Function) -> tuple[list[str], dict[str, Any]]:
    """The positional names, and the keyword-only ones with their defaults or None."""
    arguments, defaults = [], {}
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        default = None if parameter.default is parameter.empty else parameter.default
        if parameter.kind is parameter.KEYWORD_ONLY:
            defaults[name] = default
        elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(
                f"{function.__name__} has the argument {parameter}; for a clique of any size, "
                f"write a plain {name} and use @em.term(vectors=[{name!r}])"
            )
        elif default is not None:
            raise TypeError(
                f"{function.__name__} gives its positional argument {name} a default; "
                f"put a * before the parameters, as in (a, b, *, {name}={default!r})"
            )
        else:
            arguments.append(name)
    return arguments, defaults


@functools.lru_cache(maxsize=256)
def _unpickled(state: bytes) -> Formula:
    """Cached, so that a worker compiles a formula once, however many jobs bring it."""
    import cloudpickle

    formula = Formula.__new__(Formula)
    vars(formula).update(cloudpickle.loads(state))
    return formula
