"""Learning rules other than PCD, directed models and mean field, against NumPy and scikit-learn.

Each race returns our function and the peer's. Both take a seed, and return numbers to be averaged.
"""

import warnings
from functools import partial

import numpy as np

from . import datasets
from .case import OURS, Case, Check, Contender


def randomised(model, spread=0.1):
    theta = model.parameter_vector()
    noise = np.random.default_rng(0).normal(0, spread, len(theta))
    model = model.with_parameter_vector(np.where(theta, theta, noise))
    return model, {name: x.astype(np.float32) for name, x in model.parameters.items()}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def bits(field, rng):
    return (rng.random(field.shape, np.float32) < sigmoid(field)).astype(np.float32)


def hebb(em, _, n=1000):
    x = np.random.default_rng(0).choice([-1, 1], (n // 10, n))

    def ours(seed):
        return abs(em.fit(em.hopfield(n), x, rule=em.Hebb()).model.parameters["s-s.weight"][0, 1:])

    return ours, lambda seed: abs((x.T.astype(np.float32) @ x.astype(np.float32) / n)[0, 1:])


def recall(em, _, n=1000):
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], (65, n))
    cues = x * rng.choice([1, -1], x.shape, p=[0.9, 0.1])
    model = em.fit(em.hopfield(n), x, rule=em.Hebb()).model
    weights = (model.parameters["s-s.weight"] * (1 - np.eye(n))).astype(np.float32)

    def peer(seed):
        s, before = np.array(cues.T, np.float32, order="C"), None
        while not np.array_equal(s, before):
            before = s.copy()
            for i in range(n):
                s[i] = np.sign(weights[i] @ s + 1e-6 * s[i])
        return (x == s.T).mean(axis=1)

    return lambda seed: (em.denoise(model, cues) == x).mean(axis=1), peer


def pseudolikelihood(em, options):
    """Nats a held-out pixel, given the others. The peer fits one regression for each."""
    from sklearn.linear_model import LogisticRegression

    images = datasets.mnist(options, "valid")[:, 350:450].astype(np.float32)
    images = images[:, images[:3000].mean(axis=0) > 0.02]
    train, test, v = images[:3000], images[3000:4000], em.Binary("v", images.shape[1])
    others = 1 - np.eye(v.size, dtype=np.float32)

    def score(weights, biases):
        return -np.logaddexp(0, (1 - 2 * test) * (test @ (weights * others) + biases)).mean(axis=1)

    def ours(seed):
        model = em.Model(em.Coupling(v, v))
        found = em.fit(model, train, rule=em.Pseudolikelihood(), epochs=20, seed=seed).model
        return score(found.parameters["v-v.weight"], found.parameters["v.bias"])

    def peer(seed):
        fits = [
            LogisticRegression().fit(train * mask, y)
            for mask, y in zip(others, train.T, strict=True)
        ]
        return score(np.vstack([f.coef_ for f in fits]).T, np.hstack([f.intercept_ for f in fits]))

    return ours, peer


def logistic(em, _):
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x = rng.normal(size=(2000, 5))
    y, model = (
        x @ [1, 2, 3, 0, 0] > rng.logistic(size=2000),
        em.Model(em.Coupling(em.Input("x", 5), em.Binary("y"))),
    )

    def ours(seed):
        return em.fit(model, {"x": x, "y": y}, seed=seed).model.parameters["x-y.weight"].sum()

    return ours, lambda seed: LogisticRegression().fit(x, y).coef_.sum()


def layers(em, _, n):
    model, p = randomised(em.dbm(784, 200, 200).directed())

    def peer(seed):
        x = bits(np.tile(p["h2.bias"], (n, 1)), rng := np.random.default_rng(seed))
        x = bits(x @ p["h1-h2.weight"].T + p["h1.bias"], rng)
        return bits(x @ p["v-h1.weight"].T + p["v.bias"], rng)[:1000].mean(axis=1)

    return lambda seed: em.sample(model, n, n_chains=1, seed=seed)["v"][0, :1000].mean(axis=1), peer


def autoregressive(em, _):
    v = em.Binary("v", 784)
    model, p = randomised(em.Model(em.Coupling(v, v)).directed())

    def peer(seed):
        x, rng = np.zeros((784, 1000), np.float32), np.random.default_rng(seed)
        for i in range(784):
            x[i] = bits(p["v-v.weight"][i, :i] @ x[:i] + p["v.bias"][i], rng)
        return x.mean(axis=0)

    return lambda seed: em.sample(model, 1000, n_chains=1, seed=seed)["v"][0].mean(axis=1), peer


def markov_chain(em, _):
    s, moves = em.Categorical("s", 2000, states=4), np.random.default_rng(0).dirichlet([1] * 4, 4)
    model = em.Model(em.Table(s[:-1], s[1:], energy=-np.log(moves))).directed()

    def peer(seed):
        rng, bounds = np.random.default_rng(seed), moves.cumsum(axis=1)
        x = rng.integers(4, size=(2000, 65))
        for t in range(1, 2000):
            x[t] = (rng.random((65, 1)) > bounds[x[t - 1]]).sum(axis=1)
        return x.mean(axis=0)

    return lambda seed: em.sample(model, 65, n_chains=1, seed=seed)["s"][0].mean(axis=1), peer


def recognition(em, options):
    (model, p), x = randomised(em.dbm(784, 200, 200).directed()), datasets.mnist(options, "valid")

    def peer(seed):
        h = sigmoid(x.astype(np.float32) @ p["recognition.v-h1.weight"] + p["recognition.h1.bias"])
        return sigmoid(h @ p["recognition.h1-h2.weight"] + p["recognition.h2.bias"])[:, -1]

    return lambda seed: em.encode(model, x)[:, -1], peer


def mean_field(em, options):
    model, x = randomised(em.dbm(784, 500, 1000), 0.05)[0], datasets.mnist(options, "valid")[:100]
    p = model.parameters

    def peer(seed):
        field, weights = x @ p["v-h1.weight"] + p["h1.bias"], p["h1-h2.weight"]
        top, before = np.full((len(x), 1000), 0.5), 0
        while abs(top - before).max() > 1e-7:
            before, top = top, sigmoid(sigmoid(field + top @ weights.T) @ weights + p["h2.bias"])
        return top[:, 0]

    return lambda seed: em.marginals(model, given={"v": x}, method="mean_field")["h2"].value[
        :, 0
    ], peer


def ratings(em, _, n_users=3000, n_films=1500, n_hidden=50):
    """Three epochs of CD-1 by Adam. The result is whether each film's one rating is learned."""
    from scipy import sparse

    rng = np.random.default_rng(0)
    users, films = np.nonzero(rng.random((n_users, n_films)) < 0.03)
    stars, bounds = films % 5, np.searchsorted(users, np.arange(n_users + 1))
    table, adam = em.SparseTable.from_cells(users, films, stars), em.Adam(0.015, 0.9)
    v, h = em.Categorical("v", n_films, states=5), em.Binary("h", n_hidden, hidden=True)
    model, ones = em.Model(em.Coupling(v, h)), np.ones(len(users), np.float32)
    data = sparse.csr_array((ones, 5 * films + stars, bounds), (n_users, 5 * n_films))

    def is_right(fields):
        return fields.reshape(-1, 5).argmax(axis=1) == np.arange(n_films) % 5

    def ours(seed):
        found = em.fit(model, table, optimizer=adam, epochs=3, seed=seed).model.parameters
        return is_right(found["v.bias"] + found["v-h.weight"].mean(axis=1) * n_hidden / 2)

    def peer(seed):
        rng = np.random.default_rng(seed)
        # The last hidden unit is always on, and its weights are the biases.
        w = 0.02 * rng.standard_normal((5 * n_films, n_hidden + 1), np.float32)
        first, second = np.zeros_like(w), np.zeros_like(w)
        for rows in np.array_split(np.hstack([rng.permutation(n_users) for _ in range(3)]), 72):
            x = data[rows]
            (up := sigmoid(x @ w))[:, -1], seen = 1, x.indices // 5
            drawn = (rng.random(up.shape, np.float32) < up).astype(np.float32)
            fields = np.einsum("csh,ch->cs", w.reshape(n_films, 5, -1)[seen], drawn[x.tocoo().row])
            dreamt = 5 * seen + (fields + rng.gumbel(size=fields.shape)).argmax(axis=1)
            y = sparse.csr_array((x.data, dreamt, x.indptr), x.shape)
            (down := sigmoid(y @ w))[:, -1] = 1
            gradient = x.T @ up - y.T @ down
            first += 0.1 * (gradient - first)
            second += 0.02 * (gradient**2 - second)
            w += adam.rate * first / (np.sqrt(second) + 1e-8)
        return is_right(w[:, -1] + w[:, :-1].sum(axis=1) / 2)

    return ours, peer


def classify(em, _, name):
    """Held-out accuracy."""
    from sklearn import datasets as bundled
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import scale

    from energymodels_sklearn import RBMClassifier

    x, y = getattr(bundled, f"load_{name}")(return_X_y=True)
    train, test, labels, truth = train_test_split(scale(x), y, random_state=7)

    def run(kind, seed):
        return kind(random_state=seed).fit(train, labels).predict(test) == truth

    return partial(run, RBMClassifier), partial(run, MLPClassifier)


def prepare(side, job, share):
    import energymodels as em

    warnings.simplefilter("ignore")  # The peers seldom converge within their default lengths.
    race, options = job
    return race(em, options)[side]


def case(title, race, peer, options, slack=0.01):
    def check(outputs):
        return Check.of_mean(np.ravel(outputs[0][0]).astype(float), slack)

    contenders = [Contender(OURS, partial(prepare, 0)), Contender(peer, partial(prepare, 1))]
    return Case(title, (race, options), contenders, check, "mean result", 2)


RACES = {
    "hebb": ("Hebb's rule, 100 patterns of 1,000 spins", hebb, "numpy"),
    "recall": ("recall of 65 patterns of 1,000 spins", recall, "numpy"),
    "pseudolikelihood": (
        "pseudolikelihood, 3,000 rows of pixels",
        pseudolikelihood,
        "scikit-learn",
    ),
    "logistic": ("logistic regression, 2,000 × 5", logistic, "scikit-learn"),
    "ratings": ("three epochs of 135,000 ratings", ratings, "numpy"),
    "layers": ("1,000 draws of a 784-200-200 network", partial(layers, n=1000), "numpy"),
    "layers-many": ("20,000 draws of the same", partial(layers, n=20_000), "numpy"),
    "autoregressive": ("1,000 draws of 784 autoregressive bits", autoregressive, "numpy"),
    "markov-chain": ("65 draws of a chain of 2,000 steps", markov_chain, "numpy"),
    "recognition": ("encoding 10,000 images, 784-200-200", recognition, "numpy"),
    "mean-field": ("mean field to 1e-7, 100 images, 784-500-1000", mean_field, "numpy"),
    **{
        f"classify-{name}": (
            f"a classifier of {name}",
            partial(classify, name=name),
            "scikit-learn",
        )
        for name in ("iris", "breast_cancer", "digits")
    },
}
CASES = {f"rules-{name}": partial(case, *race) for name, race in RACES.items()}
