"""Making a tape's calls."""

from energymodels.numerics.arrays import Array
from energymodels.numerics.jit import kernel
from energymodels.numerics.vectors import call_address

__all__ = ["DONE", "RAISED", "REFUSED", "play_calls"]

# The outcomes of a call. A kernel refuses by returning False.
DONE, REFUSED, RAISED = range(3)


@kernel
def play_calls(words: Array, address: int, starts: Array, n_times: int) -> int:
    """`words` lies at `address`. Returns the first outcome that is not `DONE`, if any."""
    for _ in range(n_times):
        for call in range(len(starts)):
            at = starts[call]
            call_address(words[at], (address + 8 * at,))
            if words[at + 1] != DONE:
                return words[at + 1]  # type: ignore[no-any-return]
    return DONE
