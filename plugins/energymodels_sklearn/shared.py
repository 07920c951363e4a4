"""What the estimators share: seeds, checks of parameters, and training."""

import numbers
from typing import Any, TypeAlias

from numpy.typing import NDArray
from sklearn.utils import check_random_state, check_scalar

import energymodels as em

__all__ = ["Array", "check_count", "draw_seed", "train"]

Array: TypeAlias = NDArray[Any]


def draw_seed(random_state: Any) -> int:
    """A seed from any `random_state`. As in scikit-learn, None reads NumPy's global generator."""
    if isinstance(random_state, numbers.Integral) and 0 <= int(random_state) < 2**32:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def check_count(estimator: Any, name: str, least: int, *others: Any) -> None:
    if (value := getattr(estimator, name)) not in others:
        check_scalar(value, name, numbers.Integral, min_val=least)


def train(model: em.Model, data: Any, verbose: Any, **options: Any) -> em.Fit:
    fit = em.fit(model, data, progress=bool(verbose), **options)
    if fit.interrupted:  # A search over many fits must stop too.
        raise KeyboardInterrupt
    return fit
