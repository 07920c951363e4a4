"""Diagnosis in a Bayesian network: Lauritzen and Spiegelhalter's chest clinic, known as asia.

Usage: python docs/examples/ppl_diagnosis.py
"""

import numpy as np

import energymodels as em
import energymodels_ppl as ppl


@ppl.program
def clinic():
    asia = ppl.sample("asia", ppl.Bernoulli(0.01))
    smoker = ppl.sample("smoker", ppl.Bernoulli(0.5))
    tuberculosis = ppl.sample("tuberculosis", ppl.Bernoulli(ppl.where(asia, 0.05, 0.01)))
    cancer = ppl.sample("cancer", ppl.Bernoulli(ppl.where(smoker, 0.1, 0.01)))
    bronchitis = ppl.sample("bronchitis", ppl.Bernoulli(ppl.where(smoker, 0.6, 0.3)))
    either = ppl.deterministic("either", tuberculosis | cancer)
    ppl.sample("xray", ppl.Bernoulli(ppl.where(either, 0.98, 0.05)))
    ppl.sample("dyspnoea", ppl.Bernoulli(ppl.array([[0.1, 0.7], [0.8, 0.9]])[bronchitis, either]))


def report(title, model):
    chances = em.marginals(model)
    found = (f"{name} {chances[name].value:.3f}" for name in ("tuberculosis", "cancer"))
    print(f"{title:<42}", *found)


report("Nothing known", clinic())
patient = ppl.condition(clinic, {"dyspnoea": 1, "xray": 1})
report("Short of breath, with a shadow on the X-ray", patient())
report("The same, after a visit to Asia", patient().given({"asia": 1}))

# Finding bronchitis hints at smoking, and so at cancer. Causing it does not.
report("Bronchitis is found", ppl.condition(clinic, {"bronchitis": 1})())
report("Bronchitis is induced", ppl.do(clinic, {"bronchitis": 1})())

print(f"Both signs have a probability of {np.exp(ppl.log_evidence(patient()).value):.4f}")
ppl.draw(patient()).figure.savefig("ppl_diagnosis.png", dpi=110)
