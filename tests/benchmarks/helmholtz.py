"""Training a Helmholtz machine on binarized MNIST. Contenders share their start and their Adam."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np

from . import datasets
from .case import OURS, Case, Check, Contender
from .rbms import base_rate_bias

RATE, BATCH_SIZE = 0.003, 100


class Training(NamedTuple):
    images: np.ndarray
    n_hidden: tuple[int, ...]
    n_draws: int  # 1 for plain wake-sleep.

    @property
    def names(self):
        return ["v", *(f"h{depth}" for depth in range(1, len(self.n_hidden) + 1))]

    def start(self):
        """Small weights, and hidden units that are on half of the time."""
        rng, values = np.random.default_rng(0), {"v.bias": base_rate_bias(self.images)}
        sizes = dict(zip(self.names, (self.images.shape[1], *self.n_hidden), strict=True))
        for (lower, upper), prefix in itertools.product(
            itertools.pairwise(sizes), ("", "recognition.")
        ):
            values[f"{prefix}{upper}.bias"] = np.zeros(sizes[upper])
            values[f"{prefix}{lower}-{upper}.weight"] = rng.normal(
                0, 0.01, (sizes[lower], sizes[upper])
            )
        return values

    def model(self, values):
        import energymodels as em

        return em.dbm(self.images.shape[1], *self.n_hidden).directed().with_parameters(values)


def ours(job, share):
    import energymodels as em

    rule = em.ReweightedWakeSleep(job.n_draws) if job.n_draws > 1 else em.WakeSleep()
    settings = {"epochs": 1, "batch_size": BATCH_SIZE, "schedule": "constant", "centering": False}
    train = partial(em.fit, rule=rule, optimizer=em.Adam(RATE, 0.9), weight_decay=0, **settings)
    model = job.model(job.start())
    return lambda seed: dict(train(model, job.images, seed=seed).model.parameters)


def pytorch(job, share):
    """With the gradients written out, which is faster than autograd, and the fused Adam."""
    import torch
    from torch.nn.functional import softplus

    images, names, k = torch.tensor(job.images, dtype=torch.float32), job.names, job.n_draws
    pairs = list(itertools.pairwise(names))

    def draw(means):
        return torch.rand_like(means).lt_(means)

    def log_p(x, field):
        return (x * field).sub_(softplus(field)).sum(-1)

    def learn(values, weight, bias, x, means, parents, shares):
        """Set the gradients of one conditional. A root has no weight."""
        errors = (means - x).mul_(shares)
        values[bias].grad = errors.sum(0)
        if weight:
            is_upward = weight.startswith("recognition")
            errors = (
                errors.view(len(parents), -1, errors.shape[1]).sum(1)
                if len(parents) < len(x)
                else errors
            )
            values[weight].grad = parents.T @ errors if is_upward else errors.T @ parents

    def up(values, lower, upper, x):
        weight, bias = f"recognition.{lower}-{upper}.weight", f"recognition.{upper}.bias"
        return weight, bias, torch.addmm(values[bias], x, values[weight])

    def down(values, lower, upper, x):
        weight, bias = f"{lower}-{upper}.weight", f"{lower}.bias"
        return weight, bias, torch.addmm(values[bias], x, values[weight].T)

    def step(values, batch):
        states, upward, downward, top = {"v": batch}, [], [], names[-1]
        log_weights = torch.zeros(len(batch) * k)
        for lower, upper in pairs:
            *keys, field = up(values, lower, upper, states[lower])
            field = field.repeat_interleave(k, 0) if lower == "v" and k > 1 else field
            states[upper] = draw(means := field.sigmoid())
            upward.append((*keys, states[upper], means, states[lower]))
            log_weights -= log_p(states[upper], field) if k > 1 else 0
        states["v"] = batch.repeat_interleave(k, 0)
        fields = [
            (lower, *down(values, lower, upper, states[upper]), states[upper])
            for lower, upper in pairs
        ]
        for name, *keys, field, parents in [
            *fields,
            (top, None, f"{top}.bias", values[f"{top}.bias"], None),
        ]:
            downward.append((*keys, states[name], field.sigmoid(), parents))
            log_weights += log_p(states[name], field) if k > 1 else 0
        shares = log_weights.view(-1, k).softmax(1).view(-1, 1) / len(batch)
        if k == 1:
            upward, x = [], draw(values[f"{top}.bias"].sigmoid().expand(len(batch), -1))
            for lower, upper in reversed(pairs):
                below = draw(down(values, lower, upper, x)[2].sigmoid_())
                *keys, field = up(values, lower, upper, below)
                upward.append((*keys, x, field.sigmoid_(), below))
                x = below
        for conditional in upward + downward:
            learn(values, *conditional, shares)

    @torch.no_grad()
    def run(seed):
        torch.manual_seed(seed)
        values = {name: torch.tensor(x, dtype=torch.float32) for name, x in job.start().items()}
        optimizer = torch.optim.Adam(values.values(), RATE, fused=True)
        for rows in torch.randperm(len(images)).split(BATCH_SIZE):
            step(values, images[rows])
            optimizer.step()
        return {name: x.numpy() for name, x in values.items()}

    return run


def one_epoch(n_hidden, n_draws, options):
    job = Training(datasets.mnist(options, "train"), n_hidden, n_draws)
    valid = datasets.mnist(options, "valid")[:2000]

    def check(outputs):
        import energymodels as em

        bounds = [
            em.log_likelihood(job.model(x), valid, n_draws=n_draws, seed=0) for (x,) in outputs
        ]
        return Check.of_mean(np.array([bound.value for bound in bounds]), slack=0.02)

    rule = f"reweighted wake-sleep with {n_draws} draws" if n_draws > 1 else "wake-sleep"
    return Case(
        title=f"an epoch of {rule}, {'-'.join(map(str, n_hidden))}, batch 100, 50,000 rows",
        job=job,
        contenders=[Contender(OURS, ours), Contender("torch", pytorch)],
        check=check,
        check_name="validation bound",
        target=2,
    )


CASES = {
    "helmholtz-wake": partial(one_epoch, (200, 200), 1),
    "helmholtz-reweighted": partial(one_epoch, (200, 200, 200), 10),
}
