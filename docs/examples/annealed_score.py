"""A likelihood fit to publish, for the examples beside this file."""

import energymodels as em


def annealed_score(model, rows, **options):
    """Short annealing runs flatter a model, so double the steps until the score stands still."""
    n_steps, earlier = 10_000, None
    while True:
        score = em.log_likelihood(model, rows, n_steps=n_steps, n_chains=100, seed=0, **options)
        if score.exact or (earlier and abs(score.value - earlier.value) <= 0.1):
            return score
        n_steps, earlier = 2 * n_steps, score
