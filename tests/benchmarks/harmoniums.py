"""Block Gibbs on trained RBMs whose hidden units are rectified, counts or bounded."""

from typing import NamedTuple

import numpy as np

from . import datasets
from .case import OURS, Case, Check, Contender
from .rbms import torch_draw, torch_means

N_HIDDEN, N_CHAINS, N_SWEEPS = 500, 256, 100
MOST = {"count": 4, "byte": 255}


class Chains(NamedTuple):
    kind: str
    parameters: dict[str, np.ndarray]
    start: np.ndarray

    def arrays(self):
        return [self.parameters[name] for name in ("v-h.weight", "v.bias", "h.bias")]


def blank(kind):
    import energymodels as em

    options = {"rectified": {"scale": em.Fixed(1.0)}, "bounded": {}}.get(kind)
    if options is None:
        kind, options = "count", {"most": MOST[kind]}
    hidden = em.UNITS[kind]("h", N_HIDDEN, hidden=True, **options)
    return em.Model(em.Coupling(em.Binary("v", 784), hidden))


def ours(job, share):
    import energymodels as em

    model = blank(job.kind).with_parameters(job.parameters)
    settings = {"warmup": N_SWEEPS - 1, "sampler": em.Gibbs(), "init": {"v": job.start}}
    return lambda seed: em.sample(model, 1, seed=seed, **settings)["v"][:, 0]


def pytorch(job, share):
    import torch

    weight, visible_bias, hidden_bias = map(torch.tensor, job.arrays())
    transposed = weight.T.contiguous()

    def rectified(field):
        # By the inverse of the distribution function, which float32 holds to a field of −12.
        field.clamp_(min=-12)
        tail = torch.special.erfc(field * -(0.5**0.5)).mul_(
            torch.empty_like(field).uniform_(1e-7, 0.5)
        )
        return field.sub_(torch.special.ndtri(tail)).clamp_(min=0)

    def count(field):
        means = field.sigmoid_()
        return sum(torch_draw(means) for _ in range(MOST["count"]))

    def byte(field):
        return torch.binomial(torch.full_like(field, MOST["byte"]), field.sigmoid_())

    def bounded(field):
        fall = field.abs().clamp_(min=1e-6).neg_()
        depth = torch.rand_like(field).mul_(fall.expm1()).log1p_().div_(fall)
        return torch.where(field > 0, 1 - depth, depth)

    draw = {"rectified": rectified, "count": count, "byte": byte, "bounded": bounded}[job.kind]

    @torch.inference_mode()
    def run(seed):
        torch.manual_seed(share.seed(seed))
        v = torch.tensor(share.of(job.start), dtype=torch.float32)
        for _ in range(N_SWEEPS):
            h = draw(hidden_bias.addmm(v, weight))
            v = torch_draw(torch_means(h, transposed, visible_bias))
        return v.numpy()

    return run


def trained(options, kind, images):
    path = options.cache / f"MNIST-{kind}-{N_HIDDEN}.npz"
    if not path.exists():
        import energymodels as em

        model = em.fit(
            blank(kind), images[:5000] if kind == "byte" else images, epochs=3, seed=0
        ).model
        options.cache.mkdir(parents=True, exist_ok=True)
        learned = model.parameters.keys() - model.fixed
        np.savez(path, **{name: model.parameters[name].astype(np.float32) for name in learned})
    with np.load(path) as arrays:
        return dict(arrays)


def race(options, kind):
    images = datasets.mnist(options, "train")

    def check(outputs):
        states = np.concatenate([part for run in outputs for part in run])
        return Check.of_mean(states.sum(axis=1, dtype=float), slack=0)

    return Case(
        title=f"784 bits × {N_HIDDEN} {kind} units, on MNIST, {N_CHAINS} × {N_SWEEPS} sweeps",
        job=Chains(kind, trained(options, kind, images), images[:N_CHAINS]),
        contenders=[
            Contender(OURS, ours),
            Contender("torch", pytorch),
            Contender("torch", pytorch, per_core=True),
        ],
        check=check,
        check_name="pixels on",
        target=2,
        speed=lambda seconds: f"{1e3 * seconds / N_SWEEPS:.3g} ms a sweep",
    )


CASES = {
    f"harmonium-{kind}": lambda options, kind=kind: race(options, kind)
    for kind in ("rectified", "count", "byte", "bounded")
}
