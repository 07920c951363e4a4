"""What the history records after each epoch."""

import numpy as np

from energymodels.inference.features import passes
from energymodels.model.data import Rows
from energymodels.model.model import Model

__all__ = ["Monitor"]

# The curve is measured on this many rows at most, the same ones every epoch.
_MOST_ROWS = 1000


class Monitor:
    """Reconstruction cross-entropy in nats per row: −Σᵢ log p(vᵢ | hidden means, rest of v).

    It is cheap, and shows whether a run is moving. It is no likelihood: it can fall while the
    likelihood gets worse, so nothing is chosen by it.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._rng = np.random.default_rng(0)  # Its own, so that watching a run never changes it.
        self._chosen = np.sort(self._rng.permutation(rows.n_rows)[:_MOST_ROWS])

    def cross_entropy(self, model: Model) -> float:
        total = 0.0
        for batch, where in passes(model, self._rows, self._chosen, self._rng, "field", quick=True):
            values = self._rows.take(self._chosen[where])
            for group in self._rows.visible:
                field = batch.read(group, slice(where.stop - where.start))
                field = field if group.n_states else field.astype(np.float64)
                statistics = group.statistics(values[group.name])
                losses = group.log_normaliser(field) - np.einsum("ijk,ijk->ij", field, statistics)
                total += float(np.nansum(losses) if self._rows.has_missing else losses.sum())
        return total / len(self._chosen)
