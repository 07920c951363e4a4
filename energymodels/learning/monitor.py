"""What the history records after each epoch."""

import numpy as np

from energymodels.inference.features import passes
from energymodels.model.data import Rows
from energymodels.model.model import Model
from energymodels.numerics.arrays import Array, slices

__all__ = ["Monitor", "conditional_log_likelihoods"]

# The curve is measured on this many rows at most, the same ones every epoch. Wide rows are fewer.
_MOST_ROWS, _FEWEST_ROWS, _MOST_FEATURES = 1000, 128, 2**17
# Features scored at a time; few enough to stay in the processor's cache.
_CHUNK = 2**15


class Monitor:
    """Reconstruction cross-entropy in nats per row: −Σᵢ log p(vᵢ | hidden means, rest of v).

    It is cheap, and shows whether a run is moving. It is no likelihood: it can fall while the
    likelihood gets worse, so nothing is chosen by it.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._rng = np.random.default_rng(0)  # Its own, so that watching a run never changes it.
        count = min(max(_MOST_FEATURES // rows.layout.n_features, _FEWEST_ROWS), _MOST_ROWS)
        self._chosen = np.sort(
            self._rng.choice(rows.n_rows, min(count, rows.n_rows), replace=False)
        )

    def cross_entropy(self, model: Model) -> float:
        return -float(
            conditional_log_likelihoods(model, self._rows, self._rng, self._chosen).mean()
        )


def conditional_log_likelihoods(
    model: Model, rows: Rows, rng: np.random.Generator, chosen: Array | None = None
) -> Array:
    """Σᵢ log p(vᵢ | hidden means, rest of v) for all rows, or for the `chosen`."""
    chosen = np.arange(rows.n_rows) if chosen is None else chosen
    totals = np.zeros(len(chosen))
    for batch, where in passes(model, rows, chosen, rng, "field", quick=True):
        for part in slices(where.stop - where.start, _CHUNK // rows.layout.n_features):
            values = rows.take(chosen[where][part])
            for group in rows.visible:
                field = batch.read(group, part)
                field = field if group.n_states else field.astype(np.float64)
                statistics = group.statistics(values[group.name])
                gains = np.einsum("ijk,ijk->ij", field, statistics) - group.log_normaliser(field)
                totals[where][part] += (np.nansum if rows.has_missing else np.sum)(gains, axis=1)
    return totals
