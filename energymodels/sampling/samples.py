"""The result of `sample`."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any

import numpy as np

from energymodels.model.layout import Layout
from energymodels.numerics.arrays import Array, slices
from energymodels.numerics.checks import as_count, unknown_name
from energymodels.sampling.datasets import as_dataset
from energymodels.sampling.diagnostics import effective_size, r_hat
from energymodels.units import Group

__all__ = ["Samples"]

_NOT_KEPT = "the draws were not kept; read .mean or .last, or pass keep_draws=True"


class Samples(Mapping[str, Array]):
    """Draws by group: `samples["v"]` has shape (chain, draw, *shape).

    `draws` holds the units' values as (chain, draw, unit).
    """

    def __init__(self, layout: Layout, sampler: str, draws: Array) -> None:
        self.sampler, self._layout, self._draws = sampler, layout, draws
        self.n_chains, self.n_draws = draws.shape[:2]
        self._groups = {group.name: group for group in layout.groups}
        # If only running means were kept, `_draws` holds just the last draw.
        self._means: Array | None = None
        # For tempering, each chain's round trips between the reference and the model so far.
        self.round_trips: Array | None = None
        # Takes further draws from where the sampler stands.
        self.resume: Callable[[int], Samples] | None = None

    @classmethod
    def of_state(cls, layout: Layout, sampler: str, features: Array) -> "Samples":
        """One draw from each chain."""
        values = np.empty((len(features), 1, layout.n_units), features.dtype)
        layout.write_values(features, values[:, 0], slice(None))
        return cls(layout, sampler, values)

    def with_means(self, means: Array, n_draws: int) -> "Samples":
        """A run that ended in these draws, of which each chain's mean features were kept."""
        samples = Samples(self._layout, self.sampler, self._draws)
        samples._means, samples.n_draws = means, n_draws
        return samples

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"resume": None}

    def __getitem__(self, name: str | Group) -> Array:
        name = name.name if isinstance(name, Group) else name
        if name not in self._groups:
            raise KeyError(str(unknown_name("samples", name, self._groups)))
        if not self.has_draws:
            raise KeyError(_NOT_KEPT)
        group, values = self._groups[name], self._draws[:, :, self._layout.units[name]]
        return group.decode(values.reshape(self.n_chains, self.n_draws, *group.shape))

    def _repr_html_(self) -> str:
        from energymodels.plot.notebook import as_html

        return as_html(self)

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def __repr__(self) -> str:
        groups = ", ".join(f"{group.name} {group.shape}" for group in self._layout.groups)
        return f"Samples({self.n_chains} chains × {self.n_draws} draws by {self.sampler}: {groups})"

    @property
    def groups(self) -> Mapping[str, Group]:
        """The groups of units that were sampled, by name."""
        return MappingProxyType(self._groups)

    @property
    def has_draws(self) -> bool:
        """False if only running means were kept."""
        return self._means is None

    @property
    def last(self) -> dict[str, Array]:
        """Each chain's final state, of shape (chain, *shape). Pass it as `init=` to carry on."""
        last, units = self._draws[:, -1].copy(), self._layout.units
        return {
            name: group.decode(last[:, units[name]].reshape(self.n_chains, *group.shape))
            for name, group in self._groups.items()
        }

    @property
    def mean(self) -> dict[str, Array]:
        """Each unit's mean over all draws; for a categorical unit, its states' frequencies."""
        return {name: means.mean(axis=0) for name, means in self.chain_means.items()}

    @property
    def chain_means(self) -> dict[str, Array]:
        """Like `mean`, for each chain."""
        parts = self._layout.by_group(self.chain_features)
        return {g.name: means if g.state_shape else means[..., 0] for g, means in parts}

    @property
    def r_hat(self) -> dict[str, Array]:
        """Each unit's split R̂; a categorical unit's worst state. Over 1.05, chains disagree."""
        return self._diagnose(r_hat, np.max)

    @property
    def ess(self) -> dict[str, Array]:
        """Each unit's effective sample size; a categorical unit's worst state."""
        return self._diagnose(effective_size, np.min)

    def extend(self, n_draws: int) -> "Samples":
        """These draws followed by `n_draws` more from each chain, with no second warmup."""
        if self.resume is None:
            raise ValueError("these samples have lost their sampler; pass their .last as init=")
        more = self.resume(as_count("n_draws", n_draws))
        if self.has_draws:
            draws = np.concatenate([self._draws, more._draws], axis=1)
            longer = Samples(self._layout, self.sampler, draws)
        else:
            sums = self.chain_features * self.n_draws + more.chain_features * n_draws
            longer = more.with_means(sums / (self.n_draws + n_draws), self.n_draws + n_draws)
        longer.round_trips, longer.resume = more.round_trips, more.resume
        return longer

    def to_xarray(self, groups: str | Iterable[str] | None = None, *, one_hot: bool = False) -> Any:
        """The draws of all groups, or of some, as an `xarray.Dataset`, which ArviZ accepts.

        A group "v" has the dimensions `chain`, `draw`, `v_dim_0` and so on, with a vector's labels
        as coordinates. States whose labels are not numbers are stored as their positions in the
        attribute `states`. With `one_hot`, a categorical group has indicators along the further
        dimension `v_state`, so that their means are the states' frequencies.

        >>> import energymodels as em
        >>> spins = em.Model(em.Spin("s", 2, labels=["left", "right"]))
        >>> em.sample(spins, 100, seed=0).to_xarray()["s"].sel(s_dim_0="left").dims
        ('chain', 'draw')
        """
        if not self.has_draws:
            raise ValueError(_NOT_KEPT)
        draws = {}
        for name in [groups] if isinstance(groups, str) else self if groups is None else groups:
            if name not in self._groups:
                raise unknown_name("groups", name, self._groups)
            draws[self._groups[name]] = self._draws[:, :, self._layout.units[name]]
        return as_dataset(draws, one_hot, {"sampler": self.sampler})

    def _diagnose(
        self, measure: Callable[[Array], Array], worst: Callable[..., Array]
    ) -> dict[str, Array]:
        if not self.has_draws:
            raise ValueError(_NOT_KEPT)
        results = {}
        for name, group in self._groups.items():
            values, result = self._draws[:, :, self._layout.units[name]], np.empty(group.size)
            for units in slices(group.size, 2**18 // (self.n_chains * self.n_draws * group.width)):
                series = group.statistics(values[:, :, units])[..., group.slots("bias")]
                result[units] = worst(measure(series), axis=-1)
            results[name] = result.reshape(group.shape)
        return results

    @functools.cached_property
    def chain_features(self) -> Array:
        """Each chain's mean features."""
        if self._means is not None:
            return self._means
        layout = self._layout
        totals = np.zeros((self.n_chains, layout.n_features))
        for group in layout.groups:
            values = self._draws[:, :, layout.units[group.name]]
            for draws in slices(self.n_draws, 2**22 // max(self.n_chains * group.size, 1)):
                sums = group.summed(values[:, draws])
                totals[:, layout.features[group.name]] += sums.reshape(self.n_chains, -1)
        return np.asarray(totals / self.n_draws)
