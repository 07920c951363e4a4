"""`@program`, and the handlers that derive one program from another."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec

from energymodels_ppl.compilation import CompiledModel, compile_trace
from energymodels_ppl.trace import Tracer, current, is_tracing

__all__ = ["Program", "condition", "do", "program"]

Arguments = ParamSpec("Arguments")


class Program(Generic[Arguments]):
    """A function that declares a model. Calling it gives that model, as an `em.Model`.

    Called inside another program, it adds its statements to that one and returns its own result.
    """

    def __init__(self, function: Callable[Arguments, Any]) -> None:
        if not callable(function):
            hint = "; for a model that is compiled already, use model.given(values)"
            raise TypeError(
                f"expected a program or a function, and got a {type(function).__name__}"
                + hint * hasattr(function, "given")
            )
        functools.update_wrapper(self, function, updated=())
        self._function = function

    def __call__(self, *args: Arguments.args, **options: Arguments.kwargs) -> CompiledModel | Any:
        if is_tracing():
            return self._function(*args, **options)
        tracer = Tracer()
        with tracer.active():
            self._function(*args, **options)
        return compile_trace(tracer.trace)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Bind `self`, as a function would, when the program is a method."""
        return self if instance is None else Program(functools.partial(self._function, instance))

    def __repr__(self) -> str:
        return f"<program {getattr(self, '__name__', self._function)}>"


def program(function: Callable[Arguments, Any]) -> Program[Arguments]:
    """Turn a function that calls `sample`, `observe` and the like into one that gives a model.

    >>> import energymodels as em
    >>> import energymodels_ppl as ppl
    >>> @ppl.program
    ... def screening(result):
    ...     ill = ppl.sample("ill", ppl.Bernoulli(0.01))
    ...     ppl.observe("positive", ppl.Bernoulli(ppl.where(ill, 0.9, 0.05)), result)
    >>> print(em.marginals(screening(1))["ill"].value.round(4))
    0.1538
    """
    return Program(function)


def condition(program: Callable[Arguments, Any], values: Mapping[str, Any]) -> Program[Arguments]:
    """The program with these variables, or deterministic values, observed. NaN is unobserved."""
    return _handled("condition", "conditions", Program(program), values)


def do(program: Callable[Arguments, Any], values: Mapping[str, Any]) -> Program[Arguments]:
    """The program with these variables set from outside, which says nothing about their causes.

    NaN leaves an entry to its own distribution.
    """
    return _handled("do", "interventions", Program(program), values)


def _handled(
    verb: str, setting: str, program: Program[Arguments], values: Mapping[str, Any]
) -> Program[Arguments]:
    if not hasattr(values, "keys"):
        raise TypeError(f"values is a {type(values).__name__}; expected names mapped to values")
    values = dict(values)

    @functools.wraps(program, updated=())
    def handled(*args: Arguments.args, **options: Arguments.kwargs) -> Any:
        tracer = current(verb)
        own = {tracer.full_name(name): value for name, value in values.items()}
        # The outermost handler has the last word.
        with tracer.changed(**{setting: own | getattr(tracer, setting)}):
            result = program(*args, **options)
        known = [name for name, site in tracer.trace.sites.items() if site.values]
        for name in own.keys() - known:
            raise ValueError(
                f"{verb} names {name!r}, which the program does not declare; it has {known[:20]}"
            )
        return result

    return Program(handled)
