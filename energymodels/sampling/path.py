"""The path from independent units to the model, which tempering and annealing both walk."""

from dataclasses import dataclass, replace

import numpy as np

from energymodels.engine.chains import Chains, Recording, path_points
from energymodels.exact.density import Density
from energymodels.model.target import Target
from energymodels.numerics.arrays import Array
from energymodels.sampling.start import anneal, dispersed_reference, new_chains

__all__ = ["Path", "evenly"]

_PILOT_CHAINS = 64
# A model with this many features for each pilot chain is wide.
_WIDE = 8


@dataclass(frozen=True)
class Path:
    """log pₜ = (1 − t)·reference·φ − t·β·E, with a penalty on forbidden cells that grows to inf.

    Progress along it runs from 0 to 1. It is t itself for weak couplings, and nearer log t for
    strong ones, which freeze early.
    """

    target: Target
    reference: Array
    density: Density
    bend: float
    # Whether t stays at 1, so that only the constraints loosen.
    keeps_energy: bool = False

    @classmethod
    def to(cls, target: Target, rng: np.random.Generator, n_sweeps: int = 100) -> "Path":
        """A path whose reference comes from annealing a few chains for `n_sweeps`."""
        coefficients, layout = target.coefficients, target.model.layout
        couplings = coefficients[
            layout.n_features : target.model.polynomial.functions.operands.start
        ].copy()
        couplings[target.model.polynomial.spans[0].start - layout.n_features] = 0
        bend = np.log1p(np.abs(couplings).max(initial=0, where=np.isfinite(couplings)))
        density = Density(target.model.polynomial, coefficients)
        path = cls(target, dispersed_reference(target), density, max(float(bend), 1e-3))

        known = target.known
        if len(known) > 1:
            known = known[np.linspace(0, len(known) - 1, _PILOT_CHAINS).astype(int)]
        chains = new_chains(replace(target, known=known), _PILOT_CHAINS, rng)
        anneal(chains, path.reference, n_sweeps, path.points)
        recording = Recording(chains, max(n_sweeps // 4, 4), 1, keep=False)
        chains.sweep(chains.actions("gibbs"), recording.n_sweeps, recording.outputs)
        reference = path._leaning(recording.mean_features(), chains.read().astype(np.float64))
        # Rounded as the kernels will see it, so that its normaliser is that of what they sample.
        return replace(path, reference=reference.astype(np.float32).astype(np.float64))

    def points(self, progress: Array) -> Array:
        """t and the penalty at each progress."""
        t = np.expm1(self.bend * progress) / np.expm1(self.bend)
        return path_points(np.ones_like(t) if self.keeps_energy else t, progress)

    def log_normaliser(self) -> Array:
        """The reference's log Z over each row's free units."""
        parts = self.target.model.layout.by_group(self.reference)
        own = np.concatenate([[], *(group.log_normaliser(field).ravel() for group, field in parts)])
        return np.asarray(self.target.free @ own)

    def track(self, chains: Chains, is_free: Array) -> None:
        """Have chains on this path follow their scores, from where they stand."""
        states = chains.read().astype(np.float64)
        model = self.density.at(states)
        chains.track(model.constant - (states * is_free) @ self.reference, model.n_forbidden)

    def _leaning(self, means: Array, states: Array) -> Array:
        """The reference, moved towards the chains' own means as far as that explains the model.

        Matching the means shortens the path. But where chains differ for another reason, as a
        magnet's two signs do, it would favour one mode all the way and hide the other.
        """
        layout = self.target.model.layout
        parts = layout.by_group(means.mean(axis=0))
        matched = np.concatenate(
            [[], *(g.field_for(mean, len(means)).ravel() for g, mean in parts)]
        )
        is_real = (layout.n_states == 0)[layout.unit_of]
        # Real units have no uniform distribution to fall back on.
        base = np.where(is_real, matched, self.reference)
        deviations = states - states.mean(axis=0)
        pull = deviations @ (matched - base)
        if layout.hidden.any() and layout.n_features > _WIDE * len(states):
            # Wide layers sweep far faster if they stay sparse all along the path. They have room
            # to keep the match, less just the part that tells the chains apart.
            # Real units stay matched, since any other field of theirs may be improper.
            finite = deviations * ~is_real
            mixture = np.linalg.lstsq(finite @ finite.T, pull, rcond=1e-10)[0]
            return np.asarray(matched - mixture @ finite)
        left = self.density.at(states).constant - states @ base
        share = 1.0 if pull.var() < 1e-9 else float(np.clip(pull @ left / (pull @ pull), 0, 1))
        return np.asarray(base + share * (matched - base))


def evenly(progress: Array, lengths: Array, count: int) -> Array:
    """`count` points of progress, evenly spaced by the `lengths` between the given ones."""
    # A floor keeps points where nothing has happened yet, and the distances strictly rising.
    floor = np.diff(progress) * (0.1 * lengths.sum() + 1e-9)
    distances = np.concatenate([[0], np.cumsum(lengths + floor)])
    return np.asarray(np.interp(np.linspace(0, distances[-1], count), distances, progress))
