"""Plain SGD with chains, on machines and data that nothing was tuned to.

Contenders start from the same weights and take the same steps, so they must go equally far.
"""

import gzip
import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from . import datasets, potts
from .case import OURS, Case, Check, Contender
from .rbms import base_rate_bias, torch_draw

RATE = 0.0005
# `fit` steps in natural units, which multiply the rate of a weight on these kinds by this much.
GAINS = {"rectified": 1 / (1 - 2 / np.pi), "count": 1 / 4}


class Layers(NamedTuple):
    data: np.ndarray
    sizes: tuple[int, ...] = (784, 500)
    kinds: tuple[str, ...] = ("binary", "binary")
    batch_size: int = 100
    density: float = 1.0
    persistent: bool = True

    def start(self):
        """The visible biases, and each pair of layers' mask and weights."""
        rng, shapes = np.random.default_rng(0), list(itertools.pairwise(self.sizes))
        masks = [rng.random(shape) < self.density for shape in shapes]
        weights = [(0.01 * rng.normal(size=m.shape) * m).astype(np.float32) for m in masks]
        is_real = self.kinds[0] == "gaussian"
        return np.zeros(784, np.float32) if is_real else base_rate_bias(self.data), masks, weights


def plain(batch_size, rate):
    import energymodels as em

    options = {"schedule": "constant", "centering": False, "weight_decay": 0}
    return options | {"optimizer": em.SGD(rate, momentum=0), "batch_size": batch_size}


def ours(job, share):
    import energymodels as em

    bias, masks, weights = job.start()
    fixed = {"scale": em.Fixed(1.0)}
    options = {"gaussian": fixed, "rectified": fixed, "count": {"most": 4}}
    rule = em.PCD(1, job.batch_size, redraw=False) if job.persistent else em.CD(1)

    def run(seed):
        groups = [
            em.UNITS[kind](
                f"x{i}", n, hidden=i > 0, bias=np.zeros(n) if i else bias, **options.get(kind, {})
            )
            for i, (kind, n) in enumerate(zip(job.kinds, job.sizes, strict=True))
        ]
        terms = [
            em.Coupling(a, b, weight, mask=None if mask.all() else mask)
            for a, b, weight, mask in zip(groups, groups[1:], weights, masks, strict=False)
        ]
        settings = plain(job.batch_size, RATE)
        found = em.fit(em.Model(*terms), job.data, rule=rule, epochs=1, seed=seed, **settings)
        return np.linalg.norm(found.model.parameters["x0-x1.weight"] - weights[0])

    return run


def pytorch(job, share):
    import torch

    def rectified(field):
        tail = torch.special.erfc(field * -(0.5**0.5))
        mean = (field * field * -0.5).exp_().mul_((2 / np.pi) ** 0.5).div_(tail).add_(field)
        return (
            mean,
            lambda: field - torch.special.ndtri(tail.mul_(torch.rand_like(tail)) / 2 + 1e-9),
        )

    # Each gives the means for some fields, and a function that draws.
    units = {
        "binary": lambda field: (field.sigmoid_(), partial(torch_draw, field)),
        "gaussian": lambda field: (field, lambda: torch.randn_like(field).add_(field)),
        "count": lambda x: (4 * x.sigmoid_(), lambda: sum(torch_draw(x) for _ in range(4))),
        "rectified": rectified,
    }
    (bias, masks, first), data = job.start(), torch.tensor(job.data, dtype=torch.float32)
    mask, top = torch.tensor(masks[0], dtype=torch.float32), len(job.sizes) - 1
    rate = RATE / job.batch_size * GAINS.get(job.kinds[1], 1)
    is_grey = job.kinds[0] == "binary" and job.data.dtype.kind == "f"

    @torch.inference_mode()
    def run(seed):
        torch.manual_seed(seed)
        weights = [torch.tensor(weight) for weight in first]
        biases = [torch.tensor(bias), *(torch.zeros(n) for n in job.sizes[1:])]

        def given(x, i):
            field = biases[i].addmm(x[i - 1], weights[i - 1]) if i else biases[0]
            return units[job.kinds[i]](field.addmm(x[i + 1], weights[i].T) if i < top else field)

        chains = [data[: job.batch_size], *(torch.zeros(job.batch_size, n) for n in job.sizes[1:])]
        halves = [x + 0.5 for x in chains[1:]]
        for batch in data.split(job.batch_size):
            means = [torch_draw(batch) if is_grey else batch, *halves]
            for i in [1, 2] * 4 if top > 1 else [1]:
                means[i], draw = given(means, i)
            if not job.persistent:
                chains[1] = draw()
            for i in [0, 2, 1] if top > 1 else [0, 1]:
                mean, draw = given(chains, i)
                chains[i] = draw() if job.persistent or not i else None
            free = [chains[0], mean, *chains[2:]]
            for i, weight in enumerate(weights):
                left, right = (
                    torch.cat([means[i], free[i]]),
                    torch.cat([means[i + 1], -free[i + 1]]),
                )
                if job.density < 1:
                    weight.addcmul_(left.T @ right, mask, value=rate)
                else:
                    weight.addmm_(left.T, right, alpha=rate)
            for i, own in enumerate(biases):
                own.add_(means[i].sum(0) - free[i].sum(0), alpha=rate if i else RATE / len(batch))
        return np.linalg.norm(weights[0].numpy() - first[0])

    return run


class Full(NamedTuple):
    states: np.ndarray
    n_states: int
    n_chains: int
    n_sweeps: int
    n_updates: int = 40
    rate: float = 0.05


def ours_full(job, share):
    import energymodels as em

    rule = em.PCD(job.n_sweeps, job.n_chains, redraw=False)
    epochs = job.n_updates * job.n_chains // len(job.states)

    def run(seed):
        s = em.Categorical("s", job.states.shape[1], states=job.n_states)
        model, settings = em.Model(em.Coupling(s, s)), plain(job.n_chains, job.rate)
        found = em.fit(model, job.states, rule=rule, epochs=epochs, seed=seed, **settings)
        return np.linalg.norm(found.model.parameters["s-s.weight"].ravel())

    return run


def adabm_dca(job, share):
    """The steps of its `train_graph`, without the measurements between them."""
    import torch
    from adabmDCA.cuda_kernels.sampling import prepare_sampler
    from adabmDCA.stats import get_freq_single_point, get_freq_two_points
    from adabmDCA.training import update_params

    sampler, (_, n), q = (
        prepare_sampler("gibbs", torch.device("cpu")),
        job.states.shape,
        job.n_states,
    )
    mask = (1 - torch.eye(n))[:, None, :, None].expand(n, q, n, q).contiguous()

    def run(seed):
        torch.manual_seed(seed)
        data = torch.eye(q)[torch.tensor(job.states, dtype=torch.long)]
        targets = get_freq_single_point(data), get_freq_two_points(data)
        params = {"bias": (targets[0] + 0.5 / len(data)).log(), "coupling_matrix": 0 * mask}
        chains = data[: job.n_chains].clone()
        for _ in range(job.n_updates):
            chains = sampler(chains=chains, params=params, nsweeps=job.n_sweeps)
            found = get_freq_single_point(chains), get_freq_two_points(chains)
            params = update_params(*targets, *found, params, mask, job.rate, centered=False)
        return float(params["coupling_matrix"].norm())

    return run


def race(title, job, contenders):
    def check(outputs):
        return Check.of_mean(np.ravel(outputs), slack=0.1)

    return Case(title, job, contenders, check, "distance moved", target=2)


def layered(title, options, source="bits", n_rows=20_000, **settings):
    if source == "bits":
        data = np.random.default_rng(0).permutation(datasets.mnist(options, "train"))[:n_rows]
    else:
        path = datasets.find(options.fashion, "train-images-idx3-ubyte.gz", "--fashion")
        data = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)
        data = data.reshape(-1, 784)[:n_rows] / np.float32(255)
        data = (data - data.mean(axis=0)) / data.std(axis=0) if source == "standardised" else data
    contenders = [Contender(OURS, ours), Contender("torch", pytorch)]
    return race(f"{title}, {n_rows:,} rows", Layers(data, **settings), contenders)


def boltzmann_learning(options, n_chains, n_sweeps):
    job = Full(potts.read(options).states[: 5 * n_chains], 21, n_chains, n_sweeps)
    contenders = [Contender(OURS, ours_full), Contender("adabmDCA", adabm_dca)]
    return race(f"40 updates of Potts-21, {n_chains:,} chains × {n_sweeps} sweeps", job, contenders)


CASES = {
    "fit-cd": partial(layered, "CD-1", persistent=False),
    "fit-grey": partial(layered, "Fashion-MNIST's grey levels", source="grey"),
    "fit-gaussian": partial(
        layered, "Gaussian pixels", source="standardised", kinds=("gaussian", "binary")
    ),
    "fit-rectified": partial(layered, "rectified hidden units", kinds=("binary", "rectified")),
    "fit-count": partial(layered, "hidden counts", kinds=("binary", "count")),
    "fit-deep": partial(layered, "784×300×200", sizes=(784, 300, 200), kinds=("binary",) * 3),
    "fit-masked": partial(layered, "a twentieth of the weights", density=0.05),
    "fit-single": partial(layered, "batches of 1", batch_size=1, n_rows=3000),
    "fit-thousand": partial(layered, "batches of 1,000", batch_size=1000),
    "fit-potts": partial(boltzmann_learning, n_chains=2000, n_sweeps=10),
    "fit-potts-small": partial(boltzmann_learning, n_chains=200, n_sweeps=1),
}
