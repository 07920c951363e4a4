"""Telling whether persistent chains have locked into their modes."""

from collections import deque

import numpy as np

from energymodels.model.layout import Layout
from energymodels.numerics.arrays import Array

__all__ = ["Watch"]

# The chains are looked at after this many updates at most, and compared with this many looks.
_LOOK_EVERY, _N_LOOKS = 16, 8
# Chains with more values than this are large, and this many of them tell enough.
_MOST_QUICK_VALUES, _FEWEST_WATCHED = 2**15, 32
# They are locked if they remember this share of the oldest look, and that share of what they do of
# the latest: a little that hardly fades, or much that fades slowly.
_LITTLE, _MUCH = (0.1, 0.8), (0.25, 0.6)
# Clustered data varies along axes that typically have this variance, where a bit has at most ¼.
_CLUSTERED, _MOST_ROWS = 2.0, 128


class Watch:
    def __init__(self, layout: Layout, rows: Array, n_chains: int, n_updates: int) -> None:
        """`rows` has the features of some rows of data."""
        is_watched = ~layout.hidden[layout.unit_of] & ~np.isnan(rows).all(axis=0)
        is_watched[layout.first_feature[layout.n_states == 0] + 1] = False  # The squares.
        self._watched = np.flatnonzero(is_watched)
        data, is_real = (
            rows.take(self._watched, 1),
            layout.n_states[layout.unit_of[is_watched]] == 0,
        )
        # Every unit counts as a bit does.
        spread = np.fmax.reduce(data) - np.fmin.reduce(data)
        spread[is_real] = 2 * np.nanstd(data[:, is_real], axis=0)
        self._centre, self._spread = np.nanmean(data, axis=0), np.where(spread > 0, spread, 1)
        self._rows = rows[:_MOST_ROWS]
        # A short run needs quicker looks, which large chains can less afford.
        is_small = n_chains * layout.n_features <= _MOST_QUICK_VALUES
        self.interval = min(max(n_updates // (128 if is_small else 24), 2), _LOOK_EVERY)
        self._every = 1 if is_small else max(n_chains // _FEWEST_WATCHED, 1)
        self.looks: deque[Array] = deque(maxlen=_N_LOOKS)

    def is_locked(self, chains: Array) -> bool:
        """Take a look, which is due every `interval` updates."""
        self.looks.append(now := self._standardised(chains[:: self._every]))
        if len(self.looks) < _N_LOOKS:
            return False

        def persists(now: Array, *signs: tuple[float, float]) -> bool:
            oldest, latest, own = (np.vdot(now, self.looks[index]) for index in (0, -2, -1))
            return any(oldest > max(least * own, fading * latest) for least, fading in signs)

        # Each chain keeps to its own mode, or all of them keep away from the data.
        return persists(now - now.mean(axis=0), _LITTLE, _MUCH) or persists(now, _MUCH)

    def sees_clusters(self) -> bool:
        """In the data, by tr C² / tr C for its covariance C."""
        rows = np.nan_to_num(self._standardised(self._rows), copy=False)
        products = rows @ rows.T
        between_rows = np.vdot(products, products) - np.square(products.diagonal()).sum()
        return bool(between_rows > _CLUSTERED * (len(rows) - 1) * products.trace())

    def _standardised(self, features: Array) -> Array:
        return np.asarray((features.take(self._watched, 1) - self._centre) / self._spread)
