"""Where tables enter the sweep."""

from typing import Any

from energymodels.engine._lookup_kernels import Piece, add_lookups, note_states
from energymodels.engine._sweep_kernels import ADD_STATES, REFRESH

__all__ = ["visit"]


def visit(context: Any, task: int, tile: int, stage: int, first: int, count: int) -> None:
    """Note all of a tile's states, add to some units' fields, or note where those have moved."""
    graph, weights, tiles, scratch = context[0]
    at, stages = tile * tiles.state.shape[1], graph.stages
    for each in range(len(stages)) if task == REFRESH else range(stage, stage + 1):
        if task == REFRESH:
            first, count = stages[each, 0], stages[each, 1]
        piece = Piece(tiles.state, at, tiles.lanes, each, first, count, scratch.states)
        note_states(graph, piece, task == ADD_STATES)
        if task == ADD_STATES:
            add_lookups(graph, weights.cells, piece, scratch.field, scratch.bans, scratch.square)
