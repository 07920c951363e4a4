"""Kinds of term, unit and sampler by name: ours, this program's, and installed packages'.

A package offers one under an entry point in the group `energymodels.terms`, `energymodels.units`
or `energymodels.samplers`. It is imported when its name is first asked for, so a broken package
affects only those who use it.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

from energymodels.numerics.checks import listing

__all__ = ["DEVICES", "SAMPLERS", "TERMS", "UNITS", "PluginError", "Registry"]


class PluginError(ValueError):
    """A kind is not installed, fails to load, or has the name of another."""


class Registry(Mapping[str, Any]):
    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._defined: dict[str, Any] = {}

    def register(self, name: str, kind: Any) -> None:
        """Add a kind. Defining it again in its own module, as notebooks do, replaces it."""
        package = kind.__module__.partition(".")[0]
        # Looking through the installed packages would slow our own import.
        for offer in self._offers.get(name, []) if package != "energymodels" else []:
            if offer.module.partition(".")[0] != package:
                raise self._clash(name, [kind.__module__, offer.value])
        earlier = self._defined.get(name, kind)
        if earlier.__module__ != kind.__module__:
            raise self._clash(name, [earlier.__module__, kind.__module__])
        self._defined[name] = kind

    def __getitem__(self, name: str) -> Any:
        offers = self._offers.get(name, [])
        if len(offers) > 1:
            raise self._clash(name, [offer.value for offer in offers])
        if not offers and name not in self._defined:
            raise PluginError(
                f"the {self._noun} {name!r} is not defined or installed; define it first, or "
                f"install the package that has it. Those at hand are {listing(self, most=12)}"
            )
        if not offers:
            return self._defined[name]
        try:
            kind = offers[0].load()
        except Exception as error:
            raise PluginError(
                f"the {self._noun} {name!r} failed to load from {offers[0].value}: "
                f"{type(error).__name__}: {error}"
            ) from error
        if self._defined.get(name, kind) is not kind:
            raise self._clash(name, [self._defined[name].__module__, offers[0].value])
        return kind

    def __contains__(self, name: object) -> bool:
        return name in self._defined or name in self._offers

    def __iter__(self) -> Iterator[str]:
        return iter(self._defined | self._offers)

    def __len__(self) -> int:
        return len(self._defined | self._offers)

    @functools.cached_property
    def _offers(self) -> dict[str, list[Any]]:
        from importlib.metadata import entry_points

        offers: dict[str, list[Any]] = {}
        for offer in entry_points(group=f"energymodels.{self._noun}s"):
            offers.setdefault(offer.name, []).append(offer)
        return offers

    def _clash(self, name: str, places: list[str]) -> PluginError:
        return PluginError(
            f"{' and '.join(places)} each have a {self._noun} named {name!r}; "
            "give one another name, or uninstall it"
        )


TERMS, UNITS, SAMPLERS, DEVICES = map(Registry, ["term", "unit", "sampler", "device"])
