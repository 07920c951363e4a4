"""A function term lowered to arrays: what each of its calls receives."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from energymodels.numerics.arrays import Array, offsets, slices
from energymodels.terms._call_kernels import evaluate_cliques
from energymodels.terms.evaluator import Evaluator, FormulaError, Operand

if TYPE_CHECKING:
    from energymodels.terms.formula import Formula

__all__ = ["Calls"]

# Numbers worked on at a time.
_CHUNK = 2**21
# Central differences are most accurate at about this relative step, and no finer than the floor.
_STEP, _FLOOR = 1e-5, 1e-2


@dataclass(frozen=True, eq=False)
class Calls:
    """A formula on `n_cliques` cliques. Each has a row of numbers, cut into arguments at `bounds`.

    Every number is a sum of addends. Addend a adds `factors[a] · θ[entries[a]] · φ[features[a]]`
    to number `cells[a]` of all the rows end to end, where an index of −1 reads 1. So a unit's
    value, a parameter and a weighted sum are all alike. `cells` is sorted.

    As a term yields it, φ is the features of each selection's whole group, end to end, and θ is
    the term's parameters, end to end.
    """

    formula: "Formula"
    operands: tuple[Operand, ...]
    bounds: Array
    n_cliques: int
    cells: Array
    features: Array
    entries: Array
    factors: Array

    @property
    def row_size(self) -> int:
        return int(self.bounds[-1])

    @property
    def evaluator(self) -> Evaluator:
        return self.formula.evaluator(self.operands)

    def weights(self, theta: Array) -> Array:
        """What each addend multiplies its feature by."""
        return np.asarray(self.factors * np.append(theta, 1)[self.entries])

    def energies(self, features: Array, theta: Array, strict: bool = True) -> Array:
        """Finite energies, and then violations, as (2, row of features, clique).

        Where the formula fails, its energy is NaN, or an error if `strict`.
        """
        found = np.empty((2, len(features), self.n_cliques))
        for some, _, rows in self._rows(features, theta):
            found[:, some] = self._evaluate(rows, strict).transpose(1, 2, 0)
        return found

    def totals(self, features: Array, theta: Array) -> Array:
        """`energies`, summed over the cliques."""
        found = np.empty((2, len(features)))
        for some, _, rows in self._rows(features, theta):
            found[:, some] = self._evaluate(rows, True).sum(axis=0)
        return found

    def gradient(self, features: Array, theta: Array, weights: Array, wanted: Array) -> Array:
        """∂/∂θ of the energies summed with `weights` (row, clique), for the `wanted` entries."""
        gradient = np.zeros(len(theta))
        addends = np.flatnonzero(np.append(wanted, False)[self.entries])
        if not len(addends):
            return gradient
        weights = np.broadcast_to(weights, (len(features), self.n_cliques))
        cliques, places = np.divmod(self.cells[addends], self.row_size)
        for some, columns, rows in self._rows(features, theta, len(addends)):
            for place in np.unique(places):
                mine = places == place
                slopes, chosen = self._slopes(rows, place) * weights[some].T, addends[mine]
                sums = np.einsum("ar,ar->a", slopes[cliques[mine]], columns[self.features[chosen]])
                gradient += np.bincount(
                    self.entries[chosen], self.factors[chosen] * sums, len(theta)
                )
        return gradient

    def incidence(self, unit_of: Array) -> Any:
        """Which units each clique reads, as a sparse matrix, given each feature's unit."""
        reads = self.features >= 0
        ends = self.cells[reads] // self.row_size, unit_of[self.features[reads]]
        shape = self.n_cliques, int(unit_of.max(initial=-1)) + 1
        return sparse.csr_array((np.ones(len(ends[0]), bool), ends), shape)

    def failure(self, row: Array | None = None) -> FormulaError:
        """The error for a formula that gave no energy, on this row of numbers if it is known."""
        formula, where = self.formula, " for a state that a chain tried"
        if row is not None:
            names, parts = [*formula.arguments, *formula.defaults], np.split(row, self.bounds[1:-1])
            shown = (np.array2string(part.squeeze(), threshold=8) for part in parts)
            where = f"({', '.join(map('{}={}'.format, names, shown))})"
        return FormulaError(
            f"the energy {formula.kind}{where} is NaN or -inf, or raised an error; expected a "
            "finite energy for every state, or inf to forbid it"
        )

    def _rows(
        self, features: Array, theta: Array, least: int = 0
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Some rows at a time: which, their (feature, row), and their (clique, number, row)."""
        n_cells, n_features = self.n_cliques * self.row_size, features.shape[1] + 1
        starts = offsets(np.bincount(self.cells, minlength=n_cells))
        matrix = sparse.csr_array(
            (self.weights(theta), self.features % n_features, starts), (n_cells, n_features)
        )
        for some in slices(len(features), _CHUNK // max(n_cells, n_features, least)):
            columns = np.ones((n_features, some.stop - some.start))
            columns[:-1] = features[some].T
            shape = self.n_cliques, self.row_size, columns.shape[1]
            yield some, columns, (matrix @ columns).reshape(shape)

    def _evaluate(self, rows: Array, strict: bool, gradient: str | None = None) -> Array:
        out = np.empty((self.n_cliques, 2, rows.shape[2]))
        address = self.formula.evaluator(self.operands, gradient).compiled.address
        evaluate_cliques(address, rows, self.bounds, out)
        if strict and np.isnan(out[:, 0]).any():
            clique, row = np.argwhere(np.isnan(out[:, 0]))[0]
            raise self.failure(rows[clique, :, row])
        return out

    def _slopes(self, rows: Array, place: int) -> Array:
        """∂E/∂(one number of each row), as (clique, row); 0 where the state is forbidden."""
        names = [*self.formula.arguments, *self.formula.defaults]
        name = names[np.searchsorted(self.bounds, place, side="right") - 1]
        if name in self.formula.gradients:
            return np.nan_to_num(self._evaluate(rows, False, name)[:, 0])
        centre = rows[:, place].copy()
        step = _STEP * (np.abs(centre) + _FLOOR)

        def energy_at(shift: Array | float) -> Array:
            rows[:, place] = centre + shift
            energy, violation = self._evaluate(rows, False).transpose(1, 0, 2)
            rows[:, place] = centre
            return np.where(violation > 0, np.nan, energy)

        above, below = energy_at(step), energy_at(-step)
        slopes = (above - below) / (2 * step)
        if np.isnan(slopes).any():  # At the edge of a domain, one side will do.
            middle = energy_at(0.0)
            one_sided = np.where(np.isnan(above), middle - below, above - middle) / step
            slopes = np.where(np.isnan(slopes), np.nan_to_num(one_sided), slopes)
        return np.asarray(slopes)
