"""Three-way terms, in which one layer gates the coupling of two others."""

from typing import Any

import numpy as np

import energymodels as em

__all__ = ["gated"]


@em.term(name="terms.gated_factor")
def factor(x: float, y: float, h: float) -> float:
    return -x * y * h


def gated(x: Any, y: Any, h: Any, weight: Any = None, *, factors: Any = None) -> em.Term:
    """E = −Σᵢⱼₖ Wᵢⱼₖ xᵢ yⱼ hₖ, where W has shape (x.size, y.size, h.size).

    With `factors` = (A, B, C), each of (count, size), W is Σ_f A_fi·B_fj·C_fk and is never formed
    (Memisevic and Hinton, 2010). Start them at small random values, since zero is a saddle point.

    >>> x, y, h = em.Spin("x", 3), em.Spin("y", 3), em.Binary("h", 2, hidden=True)
    >>> gated(x, y, h)
    Product(x, y, h; 18 cliques)
    """
    x, y, h = (em.Selection(u[...].group, u[...].units.ravel()) for u in (x, y, h))
    if factors is None:
        return em.Product(x[:, None, None], y[:, None], h, weight=weight)
    shapes = [np.shape(getattr(matrix, "value", matrix)) for matrix in factors]
    if weight is not None or shapes != [(*shapes[0][:1], u.size) for u in (x, y, h)]:
        raise ValueError(
            f"factors has the shapes {shapes}; expected (count, {x.size}), (count, {y.size}) and "
            f"(count, {h.size}), and no weight beside them"
        )
    return factor(*map(em.Sum, (x, y, h), factors))
