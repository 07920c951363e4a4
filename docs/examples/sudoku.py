"""Solve a 9×9 Sudoku: the rules are one constraint, and the clues are given values."""

import itertools

import numpy as np

import energymodels as em

PUZZLE = """
    .756..... ...5..3.9 ...21....
    ...14.... .1..8...6 .9...2...
    .5....... 2..3.94.7 ..1...29.
"""


@em.constraint
def differ(a, b):
    return a != b


cells = em.Categorical("cells", (9, 9), states=range(1, 10))
boxes = np.arange(81).reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)
houses = [cells[...], em.Selection(cells, cells[...].units.T), em.Selection(cells, boxes)]
first, second = np.array(list(itertools.combinations(range(9), 2))).T
rules = em.Model(*(differ(house[:, first], house[:, second]) for house in houses))

clues = [[int(c) if c != "." else None for c in row] for row in PUZZLE.split()]
solution = em.minimize(rules, given={"cells": clues}, seed=0).state["cells"]
print(solution)
assert all((np.sort(solution.ravel()[house.units]) == np.arange(1, 10)).all() for house in houses)
