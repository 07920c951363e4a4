"""The shifter problem: was a ring of bits moved left, moved right, or left alone?

No pair of units says anything about the shift, so a pairwise model needs many hidden units. One
three-way term needs none, and `fit` finds which pairs of bits each shift ties together.
"""

import numpy as np

import energymodels as em

SIZE, SHIFTS = 8, {"left": -1, "none": 0, "right": 1}


@em.term(vectors=["weight"])
def agree_under(a, b, shift, *, weight):
    return -weight[shift] * a * b


def examples(count, rng):
    before, shift = rng.choice([-1, 1], (count, SIZE)), rng.choice(list(SHIFTS), count)
    after = np.array([np.roll(row, SHIFTS[name]) for row, name in zip(before, shift, strict=True)])
    return {"before": before, "after": after, "shift": shift}


before, after = em.Spin("before", SIZE), em.Spin("after", SIZE)
shift = em.Categorical("shift", states=list(SHIFTS))
weight = em.Param(np.zeros((SIZE, SIZE, len(SHIFTS))), name="weight")
model = em.Model(agree_under(before[:, None], after, shift, weight=weight))

rng = np.random.default_rng(0)
trained = em.fit(model, examples(500, rng), seed=0).model
test = examples(1000, rng)
answers = test.pop("shift")
guesses = em.minimize(trained, given=test).state["shift"]

for number, name in enumerate(SHIFTS):
    print(f"{name:>5} sends the bits to", trained.parameters["weight"][..., number].argmax(axis=1))
# Some rings, such as all ones, look the same under two shifts.
print(f"{(guesses == answers).mean():.1%} of new pairs are classified correctly")
assert (guesses == answers).mean() > 0.95
