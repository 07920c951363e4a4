"""An RBM's runs of `em.fit`, with the backend kept for `partial_fit` to go on from."""

import math
from typing import Any

import numpy as np

import energymodels as em
from energymodels_sklearn.shared import Array, train

__all__ = ["Steps", "plain_run"]

# scikit-learn's defaults, for which given rates were tuned.
_RATE, _BATCH_SIZE = 0.1, 10
# A given rate falls to zero over this last share of a run, which removes the noise of its steps.
_SETTLING = 0.2
# Adam's batches grow with the data, within these bounds, while a run has this many updates.
_SMALLEST_BATCH, _LARGEST_BATCH, _UPDATES = 32, 128, 200


class _Unwatched(em.PCD):
    """PCD with no reconstructions in its history, which no attribute would show."""

    reconstructs = False


def plain_run(rate: Any, batch_size: Any, n_iter: int | None, n_rows: int) -> dict[str, Any]:
    """The options of `em.fit` for an estimator's parameters."""
    options: dict[str, Any] = {}
    if rate != "auto":
        options = {"optimizer": em.SGD(rate, momentum=0), "schedule": _settling}
        batch_size = _BATCH_SIZE if batch_size == "auto" else batch_size
    if n_iter is None:
        return options | {"batch_size": None if batch_size == "auto" else batch_size}
    if batch_size == "auto":
        batch_size = min(max(n_rows * n_iter // _UPDATES, _SMALLEST_BATCH), _LARGEST_BATCH)
    if rate == "auto" and (n_updates := n_iter * math.ceil(n_rows / batch_size)) < _UPDATES:
        options["optimizer"] = em.Adam(min(0.02 * _UPDATES / n_updates, 0.15))
    # A given rate asks for the plain algorithm, which never replaces its chains.
    rule = _Unwatched(1, batch_size, redraw=rate == "auto")
    return options | {"rule": rule, "epochs": n_iter, "batch_size": batch_size, "weight_decay": 0}


class Steps:
    """The backend of the latest run, and the parameters and chains that it holds."""

    def __init__(self) -> None:
        self._backend: Any = None
        self._batch_size = 0
        self.theta, self.chains = np.zeros(0), np.zeros((0, 0))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # A backend holds addresses of this process.

    def fit(self, model: em.Model, data: Any, start: Array | None, **options: Any) -> None:
        """Run `em.fit`, with its chains' features from `start` if that is given."""

        def backend(training: Any, rng: np.random.Generator) -> Any:
            self._batch_size = training.phases.batch_size
            self._backend = em.CpuBackend(training, rng)
            if start is not None:
                self._backend.restart(start)
            return self._backend

        self._backend = None
        self.theta = train(model, data, backend=backend, **options).model.parameter_vector()
        self.chains = self._backend.chains() if self._backend else np.zeros((0, 0))

    def begin(self, model: em.Model, rows: Array, start: Array, rate: Any, **options: Any) -> None:
        """A first step on these rows, which makes room for others of their size."""
        rule = _Unwatched(1, len(start), redraw=False)
        options |= {"epochs": 1, "batch_size": len(rows), "schedule": "constant", "weight_decay": 0}
        self.fit(model, rows, start, rule=rule, optimizer=_sgd(rate), **options)

    def holds(self, theta: Array, n_rows: int) -> bool:
        """Whether `step` can go on from these parameters with this many rows."""
        return n_rows <= self._batch_size and np.array_equal(theta, self.theta.astype(theta.dtype))

    def step(self, rows: Array, rate: Any) -> None:
        places = np.arange(self._batch_size)
        weights = (places < len(rows)) / len(rows)  # Rows of no weight fill a short batch.
        batch = em.Minibatch({"v": rows.take(places, 0, mode="wrap")}, weights, places)
        if not self._backend.advance(batch, np.array([_sgd(rate).step(1, 1.0, 0.0, 0.0)])):
            self._batch_size = 0
            raise em.DivergenceError(f"training diverged with learning_rate={rate!r}; lower it")
        self.theta, self.chains = self._backend.parameters(), self._backend.chains()


def _sgd(rate: Any) -> em.SGD:
    return em.SGD(_RATE if rate == "auto" else rate, momentum=0)


def _settling(done: float) -> float:
    return min((1 - done) / _SETTLING, 1) / (1 - _SETTLING / 2)
