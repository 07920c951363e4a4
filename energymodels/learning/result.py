"""What `fit` returns."""

from typing import NamedTuple

from energymodels.model.model import Model
from energymodels.numerics.arrays import Array

__all__ = ["DivergenceError", "Fit"]


class _Pair(NamedTuple):
    model: Model
    history: dict[str, Array]


class Fit(_Pair):
    """A trained `model` and its `history`, which unpack as a pair.

    The history maps "epoch", "round", "seconds", "rate", "weight_decay" and "l1" to arrays of one
    length. "validation_log_likelihood" is in nats per held-out row, and NaN where it was not
    scored. "train_cross_entropy" and "validation_cross_entropy" are of reconstructions. It is
    empty if the model was solved outright.
    """

    # Whether Ctrl-C cut the run short.
    interrupted = False

    @classmethod
    def of(cls, model: Model, history: dict[str, Array], interrupted: bool) -> "Fit":
        fit = cls(model, history)
        fit.interrupted = interrupted
        return fit

    def _repr_html_(self) -> str:
        from energymodels.plot.notebook import as_html

        return as_html(self)


class DivergenceError(RuntimeError):
    """Training ran away. `fit` holds the last good model, and the history up to it."""

    def __init__(self, message: str, fit: Fit | None = None) -> None:
        super().__init__(message)
        self.fit = fit
