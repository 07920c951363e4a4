"""States of a directed model, drawn up through its recognition network or down from its top."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from energymodels.engine.network import Layer, Network, Role, Share, new_matrix
from energymodels.engine.threads import n_workers, run_parts, split, threads
from energymodels.model.conditional import FORBIDDEN
from energymodels.model.directed import Directed
from energymodels.numerics.arrays import Array, aligned_zeros
from energymodels.numerics.streams import new_streams
from energymodels.units import Group
from energymodels.units.input import Input

__all__ = ["Networks", "Particles", "side_by_side"]

# The weight of a state is p(state) / q(state). Units that are drawn from p cancel in it.
_PROPOSED = Role(draws=True, signs=(0, -1), shares=(0, 1))
_SCORED = Role(draws=False, signs=(1, 1), shares=(1, 1))
_FILLED = Role(draws=True, signs=(1, 0), shares=(1, 1))
# A missing unit that is no parent affects nothing, and its gradient is only noise.
_DROPPED = Role(draws=False, signs=(1, 0), shares=(1, 0))
_DREAMT = Role(draws=True, signs=(0, 0), shares=(0, 0))


class Networks:
    """The generative network p below a model's top, and its recognition network q."""

    def __init__(self, model: Directed) -> None:
        self.model, base = model, model.undirected()
        self.generative = Network(base, model.conditionals.values())
        self.recognition = Network(
            model.recognition or base, model.recognition_conditionals.values()
        )
        is_hidden = model.layout.hidden[model.layout.unit_of]
        for layer in self.recognition.layers:
            layer.reads_only_data = not is_hidden[layer.whole.edges()[1]].any()
        self.parents = {parent for parent, _ in model.arrows}
        self.stand_ins = model.stand_ins.astype(np.float32)
        # Processor cycles for a state, and for its weight with the top's part.
        self.cycles = self.generative.cycles() + self.recognition.cycles()
        self.weighing_cycles = self.cycles + model.top_model().polynomial.n_coefficients / 3
        layers = self.generative.layers + self.recognition.layers
        # The others draw from one NumPy generator, so they cannot be shared out.
        self.is_parallel = all(layer.is_compiled and not layer.is_sequential for layer in layers)


class Particles:
    """`copies` states for each of `n_rows` rows of data, followed by `n_dreams` states of p."""

    def __init__(self, networks: Networks, n_rows: int, copies: int, n_dreams: int = 0) -> None:
        self.networks, self.layout, self.copies = networks, networks.model.layout, copies
        self.n_rows, self.n_awake = n_rows, n_rows * copies
        n_states = self.n_awake + n_dreams
        self.states = new_matrix(n_states, self.layout.n_features)
        self._known = new_matrix(n_rows + n_dreams, self.layout.n_features)
        self._known[...], self._log_weights = np.nan, np.zeros(n_states)
        # Views of the features that rows and dreams start from, and of the states they end in.
        self.known, self.dreams_start = np.split(self._known[:, : self.layout.n_features], [n_rows])
        self.awake, self.dreams = np.split(self.states[:, : self.layout.n_features], [self.n_awake])
        self.residuals = {
            layer: aligned_zeros((n_states, layer.pitch))
            for layer in networks.generative.layers + networks.recognition.layers
        }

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

    def recognise(self, rng: np.random.Generator) -> None:
        """Draw the recognised units that `known` leaves open, and no more."""
        self._pass(
            False,
            [(self.networks.recognition, lambda _: _PROPOSED)],
            new_streams(rng, self.n_rows),
            rng,
        )

    def wake(self, rng: np.random.Generator, dreams: bool = False) -> Array:
        """Draw what `known` leaves open. Returns log p/q as (row, copy), without the top's part.

        With `dreams`, also do as `dream(rng, recognised=True)` does, at the same time.
        """
        networks = self.networks
        gaps = {
            name
            for name, group in networks.model.groups.items()
            if not group.hidden and np.isnan(self.known[:, self.layout.features[name]]).any()
        }
        if unfilled := gaps & networks.parents & {*networks.model.top}:
            raise ValueError(
                f"{min(unfilled)!r} has missing values, and is both in the undirected top and a "
                "parent of other groups; fill them in, or leave it out of keep_top"
            )

        def role(layer: Layer) -> Role:
            if layer.group.name not in gaps:
                return _SCORED
            return _FILLED if layer.group.name in networks.parents else _DROPPED

        passes = [(networks.recognition, lambda _: _PROPOSED), (networks.generative, role)]
        tasks = [functools.partial(self._pass, False, passes, new_streams(rng, self.n_rows), rng)]
        if dreams:
            tasks.append(self._dreaming(rng, recognised=True))
        side_by_side(tasks, self.n_awake * networks.cycles * networks.is_parallel)
        log_weights = self._log_weights[: self.n_awake].reshape(self.n_rows, self.copies)
        return np.where(log_weights < FORBIDDEN / 10, -np.inf, log_weights)

    def dream(self, rng: np.random.Generator, recognised: bool = False) -> None:
        """Draw what `dreams_start` leaves open from p. If `recognised`, take q's residuals too."""
        self._dreaming(rng, recognised)()

    def _dreaming(self, rng: np.random.Generator, recognised: bool) -> functools.partial[None]:
        passes = [(self.networks.generative, lambda _: _DREAMT)]
        passes += [(self.networks.recognition, lambda _: _SCORED)] * recognised
        return functools.partial(self._pass, True, passes, new_streams(rng, len(self.dreams)), rng)

    def _pass(
        self,
        is_dream: bool,
        passes: list[tuple[Network, Callable[[Layer], Role]]],
        streams: Array,
        rng: np.random.Generator,
    ) -> None:
        known = self._known[self.n_rows :] if is_dream else self._known[: self.n_rows]
        first, copies = (self.n_awake, 1) if is_dream else (0, self.copies)
        cycles = len(known) * copies * self.networks.cycles
        parts = split(len(known), cycles, None if self.networks.is_parallel else 1)

        def run(part: int) -> None:
            mine = parts[part]
            span = slice(first + mine.start * copies, first + mine.stop * copies)
            share = Share(
                known[mine], streams[mine], rng, self.states[span], self._log_weights[span]
            )
            self._start(share, is_dream)
            for network, role in passes:
                for layer in network.layers:
                    layer.run(network.cells, share, role(layer), self.residuals[layer][span])

        run_parts(run, len(parts))

    def _start(self, share: Share, is_dream: bool) -> None:
        """Copy in what is known. A group that is wholly free is drawn before anything reads it."""
        is_free, states = (
            np.isnan(share.known),
            share.states.reshape(len(share.known), -1, share.known.shape[1]),
        )
        for group in self.layout.groups:
            columns = self.layout.features[group.name]
            x, gaps = share.known[:, columns], is_free[:, columns]
            if gaps.any():
                if (is_dream or group.hidden) and gaps.all():
                    continue
                x = np.where(gaps, self.networks.stand_ins[columns], x)
            states[..., columns] = x[:, None]
        share.log_weights[...] = 0


def side_by_side(tasks: Sequence[Callable[[], object]], cycles: float) -> None:
    """Run independent tasks of about this many cycles each, with the threads shared out evenly.

    Each then makes half as many calls from Python as it would if it were split itself.
    """
    each = n_workers() // len(tasks)
    if len(tasks) == 1 or len(split(len(tasks), cycles)) < len(tasks):
        for task in tasks:
            task()
        return

    def run(part: int) -> None:
        with threads(each):
            tasks[part]()

    run_parts(run, len(tasks))
