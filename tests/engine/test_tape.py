from typing import NamedTuple

import numpy as np
import pytest

from energymodels.engine.tape import Tape, issue, issue_in_parts, issued
from energymodels.numerics.jit import kernel


class Line(NamedTuple):
    slope: float
    offset: int


@kernel
def grow(values, line, row, limit):
    for i in range(values.shape[1]):
        values[row, i] = line.slope * values[row, i] + line.offset
    return values[row, 0] < limit[0]


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("has_python", [False, True])
def test_a_tape_repeats_its_calls_until_one_refuses(dtype, has_python):
    values, limit, seen = np.ones((2, 3), dtype), np.array([30.0]), []

    def task():
        issue(grow, values, Line(2.0, 1), 1, limit)
        if has_python:
            issued(lambda: seen.append(values[1, 0]))()
        issue(grow, values, Line(1.0, -1), 0, limit)

    tape = Tape(task)
    assert (values == 1).all()
    assert tape.play(2)
    assert values.tolist() == [[-1] * 3, [7] * 3]
    assert not tape.play(9)
    assert values.tolist() == [[-2] * 3, [31] * 3]
    assert seen == [3, 7, 15] * has_python


def test_parts_each_get_their_share():
    values, limit = np.ones((5, 1), np.float32), np.array([30.0])

    def task(part, rows):
        issue(grow, values[rows], Line(2.0, part), 0, limit)

    assert Tape(issue_in_parts, task, [slice(0, 3), slice(3, 5)]).play(2)
    assert values.ravel().tolist() == [4, 1, 1, 7, 1]


def test_an_array_with_gaps_is_refused():
    with pytest.raises(ValueError, match="not contiguous"):
        Tape(issue, grow, np.ones((2, 4))[:, ::2], Line(1.0, 0), 0, np.ones(1))
