"""`sample`: draws from a model."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

from energymodels.engine.placement import placed, require_cpu
from energymodels.model.model import Model
from energymodels.model.target import Target, read_features
from energymodels.numerics.arrays import Shape
from energymodels.numerics.checks import as_count
from energymodels.numerics.streams import Seed, generator
from energymodels.sampling.ancestral import default_sampler
from energymodels.sampling.job import Job, Sampler
from energymodels.sampling.samples import Samples

__all__ = ["sample"]

_N_CHAINS = 8
_MOST_VALUES = 2**34


@placed
def sample(
    model: Model,
    n_draws: int = 1000,
    *,
    n_chains: int | None = None,
    sampler: Sampler | None = None,
    warmup: int | None = None,
    thin: int = 1,
    given: Any = None,
    init: Any = None,
    beta: float = 1.0,
    keep_draws: bool = True,
    executor: Executor | None = None,
    device: str = "cpu",
    seed: Seed = None,
) -> Samples:
    """Draw from p(x) ∝ exp(−β·E(x)).

    Each chain runs `warmup` sweeps, by default a tenth of the rest and at least 200, then keeps
    its state after every `thin` sweeps, `n_draws` times. A sweep updates each free unit once.

    `given` clamps units and `init` starts them. Both map group names, or single units' labels, to
    values; NaN leaves a unit out. A leading axis gives each chain its own values, and sets
    `n_chains`, which is otherwise 8. With `keep_draws=False` only running means are kept.

    >>> import energymodels as em
    >>> s = em.Spin("s", 3)
    >>> chain = em.Model(em.Product(s[:-1], s[1:], weight=2.0))
    >>> samples = em.sample(chain, 500, given={"s": [1, float("nan"), float("nan")]}, seed=0)
    >>> samples["s"].shape, samples.mean["s"].round(0).tolist()
    ((8, 500, 3), [1.0, 1.0, 1.0])
    """
    target = Target.of(model, given, beta)
    if isinstance(sampler, type) or not isinstance(sampler, Sampler | None):
        raise TypeError(f"sampler is {sampler!r}; expected a sampler such as em.Gibbs()")
    start, start_shape = (None, ()) if init is None else read_features("init", init, model)
    n_chains = _count_chains(n_chains, given=target.shape, init=start_shape)
    n_draws, thin = as_count("n_draws", n_draws), as_count("thin", thin)
    warmup = max(200, n_draws * thin // 10) if warmup is None else as_count("warmup", warmup, 0)
    n_values = n_chains * (n_draws if keep_draws else 1) * model.layout.n_units
    if n_values > _MOST_VALUES:
        raise ValueError(
            f"n_chains × n_draws × units is {n_values:,}; the limit is {_MOST_VALUES:,}. "
            "Keep fewer draws with thin=, or only their means with keep_draws=False"
        )
    job = Job(target, n_chains, n_draws, warmup, thin, start, keep_draws, generator(seed))
    return _run(sampler or default_sampler(job), job)


def _run(sampler: Sampler, job: Job) -> Samples:
    if not getattr(sampler, "runs_on_devices", False):
        require_cpu(f"the sampler {type(sampler).__name__}", "pass sampler=em.Gibbs()")
    samples = sampler.run(job)

    def resume(n_draws: int) -> Samples:
        last = read_features("init", samples.last, job.target.model)[0]
        return _run(sampler, replace(job, n_draws=n_draws, warmup=0, init=last))

    samples.resume = samples.resume or resume
    return samples


def _count_chains(n_chains: int | None, **shapes: Shape) -> int:
    if n_chains is None:
        n_chains = max((shape[0] for shape in shapes.values() if shape), default=_N_CHAINS)
    n_chains = as_count("n_chains", n_chains)
    for argument, shape in shapes.items():
        if shape not in ((), (1,), (n_chains,)):
            raise ValueError(
                f"{argument} has the leading shape {shape}; expected none, or ({n_chains},) "
                f"for n_chains={n_chains}"
            )
    return n_chains
