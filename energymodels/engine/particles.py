"""States of a directed model, drawn up through its recognition network or down from its top."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from energymodels.engine._matrix_kernels import MASK_BITS
from energymodels.engine._network_kernels import start_states
from energymodels.engine.layer import Layer, Role, Share
from energymodels.engine.network import Network, Networks
from energymodels.engine.tape import issue, issue_in_parts
from energymodels.engine.threads import n_workers, split
from energymodels.model.conditional import FORBIDDEN
from energymodels.numerics.arrays import Array, aligned_zeros, round_up
from energymodels.numerics.streams import new_streams
from energymodels.numerics.vectors import WIDTH
from energymodels.units import Group
from energymodels.units.input import Input

__all__ = ["Job", "Particles", "issue_jobs"]

Job = Callable[[], None]

# The weight of a state is p(state) / q(state). Units that are drawn from p cancel in it.
_PROPOSED = Role("gibbs", signs=(0, -1), shares=(0, 1))
_SCORED = Role(None, signs=(1, 1), shares=(1, 1))
_FILLED = Role("gibbs", signs=(1, 0), shares=(1, 1))
# A missing unit that is no parent affects nothing, and its gradient is only noise.
_DROPPED = Role(None, signs=(1, 0), shares=(1, 0))


def issue_jobs(jobs: Sequence[Job], threaded: bool = True) -> None:
    """Issue independent jobs, at the same time if asked."""
    if threaded and jobs:
        issue_in_parts(lambda part, _: jobs[part](), [slice(0)] * len(jobs))
    else:
        for job in jobs:
            job()


class Particles:
    """`copies` states for each of `n_rows` rows of data, followed by `n_dreams` states of p.

    A pass comes as jobs for `issue_jobs`, one for each of the `n_threads` that it may use.
    """

    def __init__(
        self, networks: Networks, rng: np.random.Generator, n_rows: int, copies: int = 1,
        n_dreams: int = 0,
    ) -> None:  # fmt: skip
        self.networks, self.layout, self.copies = networks, networks.model.layout, copies
        self.n_rows, self.n_awake, n = n_rows, n_rows * copies, self.layout.n_features
        # Kernels may run on past any group's last unit.
        stride = round_up(n + MASK_BITS, WIDTH) + WIDTH // 2
        self.states = aligned_zeros((self.n_awake + n_dreams, stride))
        self._known, self._stand_ins = (
            aligned_zeros((n_rows + n_dreams, stride)),
            aligned_zeros(stride),
        )
        self._known[...], self._stand_ins[:n] = np.nan, networks.model.stand_ins if n_rows else 0
        self.streams, self._log_weights = (
            new_streams(rng, len(self._known)),
            np.zeros(len(self.states)),
        )
        # Views of the features that rows and dreams start from, and of the states they end in.
        self.known, self.dreams_start = np.split(self._known[:, :n], [n_rows])
        self.awake, self.dreams = np.split(self.states[:, :n], [self.n_awake])
        self.residuals: dict[Layer, Array] = {}

    @property
    def log_weights(self) -> Array:
        """log p/q of the wake states as (row, copy), without the top's part."""
        found = self._log_weights[: self.n_awake].reshape(self.n_rows, self.copies)
        return np.where(found < FORBIDDEN / 10, -np.inf, found)

    def load(self, values: Mapping[str, Array]) -> None:
        """Set `known` from groups' values. Every call must give the same groups.

        Any dreams are one for each row, and take its inputs.
        """
        for name, x in values.items():
            group, columns = self.networks.model.groups[name], self.layout.features[name]
            self.known[:, columns] = group.statistics(x).reshape(len(x), -1)
            if len(self.dreams) and isinstance(group, Input):
                self.dreams_start[:, columns] = self.known[:, columns]

    def values(self, groups: Iterable[Group]) -> dict[str, Array]:
        """Some groups' values in the wake states, as (state, unit)."""
        parts = ((g, self.awake[:, self.layout.features[g.name]]) for g in groups)
        return {g.name: g.values(x.reshape(len(x), g.size, g.width)) for g, x in parts}

    def recognise(self, mover: str = "gibbs") -> list[Job]:
        """Give the recognised units that `known` leaves open their draws, or each its "mean"."""
        network, role = self.networks.recognition, Role(mover, (0, 0), (0, 0))
        return self._jobs(False, [(network, layer, role) for layer in network.layers], None)

    def wake(self, has_gaps: bool, n_threads: int | None = None) -> list[Job]:
        """Draw what `known` leaves open, and weigh it. Visible units are open if it `has_gaps`."""
        p, q, model = self.networks.generative, self.networks.recognition, self.networks.model
        steps = [(q, layer, _PROPOSED) for layer in q.layers]
        for layer in p.layers:
            role = _FILLED if layer.group.name in self._parents else _DROPPED
            steps.append((p, layer, role if has_gaps and not layer.group.hidden else _SCORED))
        if has_gaps and self._parents.intersection(model.top):
            issue(self._refuse_gaps_in_top)
        return self._jobs(False, steps, n_threads)

    def score(self, n_threads: int | None = None) -> list[Job]:
        """Take both networks' residuals, where `known` leaves nothing open."""
        networks = self.networks.generative, self.networks.recognition
        steps = [(network, layer, _SCORED) for network in networks for layer in network.layers]
        return self._jobs(False, steps, n_threads)

    def dream(self, recognised: bool = False, n_threads: int | None = None) -> list[Job]:
        """Draw what `dreams_start` leaves open from p. If `recognised`, take q's residuals too."""
        p = self.networks.generative
        steps = [(p, layer, Role("gibbs", (0, 0), (0, 0))) for layer in p.layers]
        if recognised:
            q = self.networks.recognition
            steps += [(q, layer, _SCORED) for layer in q.layers]
        return self._jobs(True, steps, n_threads)

    @functools.cached_property
    def _parents(self) -> set[str]:
        layout, layers = self.layout, self.networks.generative.layers
        groups = {i for x in layers for i in np.unique(layout.group_of[layout.unit_of[x.parents]])}
        return {layout.groups[index].name for index in groups}

    def _refuse_gaps_in_top(self) -> None:
        model = self.networks.model
        for name in sorted(self._parents.intersection(model.top)):
            gaps = np.isnan(self.known[:, self.layout.features[name]])
            if gaps.any() and not model.groups[name].hidden:
                raise ValueError(
                    f"{name!r} has missing values, and is both in the undirected top and a "
                    "parent of other groups; fill them in, or leave it out of keep_top"
                )

    def _jobs(
        self, is_dream: bool, steps: list[tuple[Network, Layer, Role]], n_threads: int | None
    ) -> list[Job]:
        first_row, first, copies = (
            (self.n_rows, self.n_awake, 1) if is_dream else (0, 0, self.copies)
        )
        n_rows = len(self.dreams) if is_dream else self.n_rows
        is_hidden = self.layout.hidden[self.layout.unit_of]
        for _, layer, _ in steps:
            if layer not in self.residuals:
                self.residuals[layer] = aligned_zeros((len(self.states), layer.pitch))

        def run(begin: int, end: int) -> None:
            rows = slice(first_row + begin, first_row + end)
            span = slice(first + begin * copies, first + end * copies)
            share = Share(
                self._known[rows], self.streams[rows], self.states[span], self._log_weights[span]
            )
            issue(start_states, share.states, share.known, self._stand_ins, share.log_weights)
            for network, layer, role in steps:
                # q's first layer reads only the data, which all of a row's states have alike.
                is_first = role is _PROPOSED and not is_hidden[layer.parents].any()
                alike = copies if is_first else 1
                layer.run(network.cells, share, role, self.residuals[layer][span], alike)

        # A vector of states shares one stream, so threads must not cut through it.
        is_by_row = all(layer.is_two_state and not layer.is_sequential for _, layer, _ in steps)
        size = 1 if is_by_row else WIDTH
        cycles = n_rows * copies * sum(each.cycles for each in {step[0] for step in steps})
        count = min(len(split(-(-n_rows // size), cycles)), n_threads or n_workers())
        parts = split(-(-n_rows // size), cycles, count)
        return [functools.partial(run, x.start * size, min(x.stop * size, n_rows)) for x in parts]
