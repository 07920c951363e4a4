"""A sweep as a list of launches: a matrix product for each dense block, a kernel for each stage."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from energymodels.engine import Plan
from energymodels.engine.source import Bench, Graph, Tiles, Weights, Wiring
from energymodels.numerics.arrays import Array
from energymodels.numerics.vectors import WIDTH
from energymodels_cuda._sweep_kernels import refresh
from energymodels_cuda.formulas import Evaluator
from energymodels_cuda.stages import kernel_for

if TYPE_CHECKING:
    from energymodels_cuda.device import Gpu

__all__ = ["Roles", "Structure", "Sweeper"]

Roles = tuple[tuple[str | None, str | None], ...]

# About as many threads as a large card holds at once, and the memory that they may use for calls.
_THREADS, _BENCH_BYTES = 2**18, 2**30
# A stage of this many units is not worth a launch of its own.
_FEW_UNITS = 2
# For budgets, which count a core's cycles: a launch, and how many cores a card stands for.
_LAUNCH_CYCLES, _CORES = 15_000, 50


class Structure:
    """What the device needs of a plan, whatever its weights and chains."""

    def __init__(self, plan: Plan, put: Callable[[Array], Array]) -> None:
        wiring = plan.graph.wiring
        self.graph = Graph._make([*map(put, plan.graph[:-1]), Wiring._make(map(put, wiring))])
        self.position = put(plan.position)
        runs = [Evaluator.of(calls) for calls in plan.calls.functions]
        numbers = {each: index for index, each in enumerate(dict.fromkeys(runs))}
        self.evaluators = tuple(numbers)
        self.addresses = np.array([numbers[run] for run in runs], np.int64)
        # For each stage, how many of its units can move at once.
        self.breadths = [
            len(stage.units) if is_independent and len(stage.units) > _FEW_UNITS else 1
            for stage, is_independent in zip(plan.stages, plan.calls.is_independent, strict=True)
        ]


class _Run(NamedTuple):
    """Consecutive stages that one launch covers. Several have one thread for each chain."""

    kernel: Any
    breadth: int
    has_dense: int
    first: int
    last: int


class Sweeper:
    """The working memory of some chains, and their launches for each set of roles."""

    def __init__(
        self, device: "Gpu", plan: Plan, weights: Weights, n_chains: int, n_workers: int = 0
    ) -> None:
        self._device, self._plan, self._weights, self._n_chains = device, plan, weights, n_chains
        self._structure = structure = device.structure(plan)
        self._xp, one = device.runtime.xp, plan.calls.new_bench(1, width=1)
        n_threads = min(_THREADS, _BENCH_BYTES // (sum(a.nbytes for a in one) - one.sums.nbytes))
        most = max(structure.breadths, default=1)
        self.n_workers = n_workers or max(min(n_threads // n_chains, most), 1)
        n_threads = self.n_workers * n_chains
        if not structure.evaluators:
            one = Bench._make(array[:0] for array in one)
        self.bench = Bench._make(
            self._xp.zeros((*a.shape, n_chains if a is one.sums else n_threads), a.dtype)
            for a in one
        )
        self.bench.addresses[:-1] = device.put(structure.addresses[:, None])
        self._has_sums = one.sums.size > 0
        n_fields = plan.n_positions if len(plan.blocks.table) else 0
        self._fields = self._xp.zeros((n_fields, n_chains), np.float32)
        self._tiles: Tiles | None = None
        self._launches: dict[tuple[Roles, bool], list[Callable[[], Any]]] = {}

        work = plan.cycles(WIDTH) * max(n_chains / WIDTH / _CORES, 1 / self.n_workers)
        self.cycles = _LAUNCH_CYCLES * (len(plan.stages) + len(plan.blocks.table)) + work + 1

    @functools.cached_property
    def report(self) -> Array:
        report: Array = self._xp.zeros((1, self._plan.n_positions, self._n_chains), np.float32)
        return report

    def launches(self, tiles: Tiles, roles: Roles, reports: bool) -> list[Callable[[], Any]]:
        if tiles is not self._tiles:
            self._tiles, self._launches = tiles, {}
        if (found := self._launches.get((roles, reports))) is None:
            used = roles if reports else tuple((mover, None) for mover, _ in roles)
            found = self._launches[roles, reports] = list(self._sweep(tiles, used, reports))
        return found

    def _sweep(self, tiles: Tiles, roles: Roles, reports: bool) -> Iterator[Callable[[], Any]]:
        device, graph, n_chains = self._device, self._structure.graph, self._n_chains
        if self._has_sums:
            launch = device.runtime.bind(refresh, graph, self._weights, tiles, self.bench)
            yield functools.partial(launch, self.n_workers * n_chains)
        report = self.report if reports else tiles.state
        arrays = graph, self._weights, tiles, report, self._fields, self.bench
        bind = functools.cache(lambda kernel: device.runtime.bind(kernel, *arrays))
        for step in self._steps(roles):
            if isinstance(step, _Run):
                n_threads = min(step.breadth, self.n_workers) * n_chains
                integers = step.first, step.last, step.has_dense
                yield functools.partial(bind(step.kernel), n_threads, *integers)
            else:
                yield from self._products(step, tiles.state[0])
        if reports:
            is_state = np.ones((self._plan.n_positions, 1), bool)
            for stage, (_, reporter) in zip(self._plan.stages, roles, strict=True):
                is_state[stage.start : stage.stop] = not reporter
            yield functools.partial(
                self._xp.copyto, report, tiles.state, where=device.put(is_state)
            )

    def _steps(self, roles: Roles) -> list[_Run | int]:
        """The runs in order, each segment's number before those that need its dense fields."""
        plan, structure, port = self._plan, self._structure, self._device.runtime.port
        steps: list[_Run | int] = []
        bounds = plan.graph.stage_starts.tolist()
        for segment, n_blocks in enumerate(np.diff(plan.blocks.starts).tolist()):
            active = [i for i in range(bounds[segment], bounds[segment + 1]) if any(roles[i])]
            if active and n_blocks:
                steps.append(segment)
            for index in active:
                stage = plan.stages[index]
                evaluators = structure.evaluators if stage.serial else ()
                kernel = kernel_for(port, stage.group, *roles[index], evaluators)
                run = _Run(kernel, structure.breadths[index], min(n_blocks, 1), index, index + 1)
                before = steps[-1] if steps and run.breadth == 1 else None
                if isinstance(before, _Run) and before[:3] == run[:3] and before.last == index:
                    steps[-1] = before._replace(last=run.last)
                else:
                    steps.append(run)
        return steps

    def _products(self, segment: int, state: Array) -> Iterator[Callable[[], Any]]:
        """Matrices keep their padding, which is 0, so that every operand is contiguous."""
        blocks = self._plan.blocks
        rows = blocks.table[blocks.starts[segment] : blocks.starts[segment + 1]].tolist()
        for index, (target, _, source, n_sources, offset, stride, *_) in enumerate(rows):
            matrix = self._weights.dense[offset : offset + n_sources * stride]
            matrix, out = matrix.reshape(n_sources, stride).T, self._fields[target:][:stride]
            sources = state[source : source + n_sources]
            if index:
                yield functools.partial(_add_product, matrix, sources, out)
            else:
                yield functools.partial(matrix.dot, sources, out=out)


def _add_product(matrix: Array, sources: Array, out: Array) -> None:
    out += matrix.dot(sources)
