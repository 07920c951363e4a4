"""Every query on inputs that nothing was tuned to, beside a peer or plain NumPy and SciPy.

A survey makes its inputs, and returns a call for each package. All the calls give the same numbers.
"""

import itertools
from functools import partial

import numpy as np

from .case import OURS, Case, Check, Contender
from .exact import Lattice
from .rbms import RBM


def _rbm(n_visible, n_hidden):
    rng = np.random.default_rng(0)
    return RBM(*(rng.normal(0, 0.1, s) for s in [(n_visible, n_hidden), n_visible, n_hidden]))


def _bits(n_rows, size, density=0.13, missing=0.0):
    rng = np.random.default_rng(1)
    bits = (rng.random((n_rows, size)) < density).astype(np.float32)
    return np.where(rng.random(bits.shape) < missing, np.nan, bits)


def _softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _sigmoid(x):
    return np.reciprocal(1 + np.exp(-x))


def _states(n_bits):
    return (np.arange(2**n_bits)[:, None] >> np.arange(n_bits) & 1).astype(float)


def _softmax(logs):
    weights = np.exp(logs - logs.max())
    return logs.max() + np.log(weights.sum()), weights / weights.sum()


def layers(verb, n_visible, n_hidden, n_rows, density, em):
    rbm, rows = _rbm(n_visible, n_hidden), _bits(n_rows, n_visible, density)
    model, (w, b, c) = rbm.to_model(), (array.astype(np.float32) for array in rbm)

    def free_energy():
        x = rows.astype(float)
        return -x @ rbm.visible_bias - _softplus(x @ rbm.weight + rbm.hidden_bias).sum(axis=1)

    peers = {
        "free_energy": free_energy,
        "encode": lambda: _sigmoid(rows @ w + c),
        "reconstruct": lambda: _sigmoid(_sigmoid(rows @ w + c) @ w.T + b),
    }
    return {OURS: lambda: getattr(em, verb)(model, rows), "numpy": peers[verb]}


def few_gaps(verb, n_rows, missing, em):
    rbm, rows = _rbm(784, 500), _bits(n_rows, 784, missing=missing)
    model, (w, b, c) = rbm.to_model(), rbm

    def plain():
        x, found = np.nan_to_num(rows).astype(float), []
        for row, field, own in zip(rows, x @ w + c, x @ b, strict=True):
            gaps = np.flatnonzero(np.isnan(row))
            states = _states(len(gaps))
            fields = field + states @ w[gaps]
            log_z, chances = _softmax(own + states @ b[gaps] + _softplus(fields).sum(axis=1))
            found.append(chances @ _sigmoid(fields) if verb == "encode" else -log_z)
        return found

    return {OURS: lambda: getattr(em, verb)(model, rows), "numpy": plain}


def likelihood(n_visible, n_hidden, n_rows, em):
    rbm, rows = _rbm(n_visible, n_hidden), _bits(n_rows, n_visible)
    w, b, c = rbm

    def plain():
        pieces = np.array_split(_states(n_hidden), 1 + 2**n_hidden // 128)
        logs = np.concatenate([h @ c + _softplus(h @ w.T + b).sum(axis=1) for h in pieces])
        return (rows @ b + _softplus(rows @ w + c).sum(axis=1)).mean() - _softmax(logs)[0]

    return {OURS: lambda: em.log_likelihood(rbm.to_model(), rows).value, "numpy": plain}


def classify(n_rows, em):
    (w, _, c), rows = _rbm(784, 500), _bits(n_rows, 784)
    u, x, y = _rbm(10, 500).weight, em.Binary("x", 784), em.Categorical("y", states=10)
    h = em.Binary("h", 500, hidden=True, bias=c)
    model = em.Model(em.Coupling(x, h, weight=w), em.Coupling(y, h, weight=u.T[None]))

    def plain():
        fields = rows @ w + c
        return np.argmax([_softplus(fields + label).sum(axis=1) for label in u], axis=0)

    return {OURS: lambda: em.complete(model, {"x": rows})["y"], "numpy": plain}


def chain(verb, length, n_states, n_rows, em):
    """A Markov chain with a third of its states known, beside scaled forward-backward passes."""
    rng = np.random.default_rng(0)
    energy, z = rng.normal(size=(n_states,) * 2), em.Categorical("z", length, states=n_states)
    held = rng.integers(n_states, size=(n_rows, length))
    held = np.where(rng.random(held.shape) < 1 / 3, held, np.nan)
    model, move = em.Model(em.Table(z[:-1], z[1:], energy=energy)), np.exp(-energy)

    def plain():
        beliefs = 1.0 * ~(np.abs(held.T[..., None] - np.arange(n_states)) > 0)
        allowed, log_z, later = beliefs.copy(), 0, np.ones(n_states)
        for step, belief in enumerate(beliefs):
            belief *= beliefs[step - 1] @ move if step else 1
            total = belief @ np.ones(n_states)
            belief /= total[:, None]
            log_z += np.log(total)
        if verb == "log_partition":
            return log_z
        for step in range(length - 2, -1, -1):
            later = (later * allowed[step + 1]) @ move.T
            later /= (later @ np.ones(n_states))[:, None]
            beliefs[step] *= later
        return (beliefs / (beliefs @ np.ones(n_states))[..., None]).swapaxes(0, 1)

    def ours():
        found = getattr(em, verb)(model, given={"z": held})
        return (found["z"] if verb == "marginals" else found).value

    return {OURS: ours, "numpy": plain}


def network(size, em):
    """All the marginals of a random Bayesian network, given two of its leaves."""
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    net = DiscreteBayesianNetwork.get_random(size, edge_prob=2.5 / size, n_states=3, seed=0)
    units = {n: em.Categorical(n, states=int(net.get_cardinality(n))) for n in net}
    tables = [(cpd.variables, -np.log(cpd.values)) for cpd in net.get_cpds()]
    seen = {n: net.states[n][0] for n in sorted(net.get_leaves())[:2]}
    asked = [n for n in net if n not in seen]

    def ours():
        model = em.Model(*(em.Table(*map(units.get, scope), energy=e) for scope, e in tables))
        found = em.marginals(model, given=dict.fromkeys(seen, 0))
        return [found[n].value[0] for n in asked]

    def peer():
        solver = VariableElimination(net)
        return [solver.query([n], seen, show_progress=False).values[0] for n in asked]

    return {OURS: ours, "pgmpy": peer}


def gaussian(side, em):
    from scipy import sparse
    from scipy.sparse.linalg import splu

    field = Lattice.of(side, sigma=0.1)

    def plain():
        half = sparse.csc_array((field.weight, (field.i, field.j)), (side**2,) * 2)
        precision = sparse.eye_array(side**2, format="csc") - half - half.T
        lu = splu(precision, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return lu.solve(field.bias)

    return {OURS: lambda: em.marginals(field.to_model("Gaussian"))["s"].value, "scipy": plain}


def regress(size, n_rows, em):
    """Half of a dense Gaussian model's values from the other half."""
    from scipy.linalg import solve

    rng = np.random.default_rng(0)
    weight, x = np.triu(rng.normal(0, 0.3 / size**0.5, (size, size)), 1), em.Gaussian("x", size)
    weight += weight.T
    rows, half = rng.normal(size=(n_rows, size)), size // 2
    rows[:, half:], model = np.nan, em.Model(em.Coupling(x, x, weight=weight))

    def plain():
        precision, filled = np.eye(size - half) - weight[half:, half:], rows.copy()
        filled[:, half:] = rows[:, :half] @ solve(precision, weight[half:, :half], assume_a="pos").T
        return filled

    return {OURS: lambda: em.complete(model, rows), "scipy": plain}


def _glass(size, density):
    import dimod

    rng = np.random.default_rng(0)
    if density == "lattice":
        glass = Lattice.of(size)
    else:
        i, j = np.nonzero(np.triu(rng.random((size, size)) < density, 1))
        glass = Lattice(i, j, rng.normal(size=len(i)), rng.normal(size=size))
    quadratic = glass.i, glass.j, -glass.weight
    return glass, dimod.BQM.from_numpy_vectors(-glass.bias, quadratic, 0, "SPIN")


def ground(size, density, em):
    import dimod
    from dwave.samplers import TreeDecompositionSolver

    glass, bqm = _glass(size, density)
    calls = {
        OURS: lambda: em.minimize(glass.to_model()).energy,
        "dwave-samplers": lambda: TreeDecompositionSolver().sample(bqm).first.energy,
    }
    if len(bqm) <= 16:
        calls["dimod"] = lambda: dimod.ExactSolver().sample(bqm).record.energy.min()
    return calls


def descend(size, density, n_rows, em):
    """The peer flips the best spin first, and so ends in other local minima of about one depth."""
    from dwave.samplers import SteepestDescentSolver

    (glass, bqm), rows = _glass(size, density), (2 * _bits(n_rows, size, 0.5) - 1).astype(np.int8)

    def peer():
        found = SteepestDescentSolver().sample(bqm, initial_states=(rows, range(size)))
        return found.record.energy

    return {OURS: lambda: em.settle(glass.to_model(), {"s": rows}).energy, "dwave-samplers": peer}


def draw_hidden(n_rows, em):
    rbm, rows = _rbm(784, 500), _bits(n_rows, 784)
    model, rng = rbm.to_model(), np.random.default_rng(0)

    def plain():
        return rng.random((n_rows, 500)) < _sigmoid(rows @ rbm.weight + rbm.hidden_bias)

    return {OURS: lambda: em.sample(model, 1, given={"v": rows}, seed=0)["h"], "numpy": plain}


def search(size, density, milliseconds, em):
    """The time to the energy that tabu search reaches in the time that it is given."""
    from dwave.samplers import TabuSampler

    glass, bqm = _glass(size, density)

    def peer():
        return TabuSampler().sample(bqm, timeout=milliseconds, seed=0).first.energy

    goal = peer()
    return {
        OURS: lambda: max(em.minimize(glass.to_model(), stop_at=goal, seed=0).energy, goal),
        "dwave-samplers": peer,
    }


def _prepare(package, survey, share):
    import energymodels as em

    call = survey(em)[package]
    return lambda seed: call()


def race(survey, peers, tolerance, options):
    def check(outputs):
        values = np.ravel(outputs[0][0]).astype(float)
        mean = float(np.abs(values) @ np.linspace(1, 2, len(values)) / len(values))
        return Check(mean, tolerance * mean)

    title = f"{survey.func.__name__}{survey.args}"
    contenders = [Contender(package, partial(_prepare, package)) for package in (OURS, *peers)]
    return Case(title, survey, contenders, check, "weighted mean size", 2)


def _cases(survey, peers, *settings, tolerance=1e-5):
    for each in settings:
        name = "-".join(map(str, ["query", survey.__name__, *each]))
        yield name, partial(race, partial(survey, *each), peers, tolerance)


_SHAPES = [(6, 3, 1, 0.5), (784, 500, 1, 0.13), (784, 500, 65, 0.13), (784, 500, 10_000, 0.13)]
CASES = dict(
    itertools.chain(
        *(
            _cases(layers, ["numpy"], *((verb, *s) for s in [*_SHAPES, (301, 137, 3001, 0.5)]))
            for verb in ("free_energy", "encode", "reconstruct")
        ),
        _cases(few_gaps, ["numpy"], ("free_energy", 300, 0.004), ("encode", 300, 0.004)),
        _cases(likelihood, ["numpy"], (6, 3, 3), (112, 13, 1000), (784, 14, 1000)),
        _cases(classify, ["numpy"], (3,), (3000,)),
        _cases(chain, ["numpy"], ("marginals", 1000, 3, 1), ("marginals", 100, 3, 1000)),
        _cases(chain, ["numpy"], ("log_partition", 100, 3, 1000), ("marginals", 53, 21, 65)),
        _cases(network, ["pgmpy"], (8,), (61,)),
        _cases(gaussian, ["scipy"], (10,), (150,)),
        _cases(regress, ["scipy"], (10, 3), (500, 1000)),
        _cases(ground, ["dwave-samplers", "dimod"], (8, 1), (16, 1)),
        _cases(ground, ["dwave-samplers"], (22, 1), (13, "lattice")),
        _cases(draw_hidden, ["numpy"], (3000,), tolerance=0.01),
        _cases(search, ["dwave-samplers"], (101, 1, 20), (1001, 0.01, 200), tolerance=0.01),
        _cases(descend, ["dwave-samplers"], (200, 1, 65), (3000, 0.002, 1000), tolerance=0.1),
    )
)
