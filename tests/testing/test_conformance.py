"""The built-in kinds conform, and each deliberate mistake is named by the check meant for it."""

import math
import re

import numpy as np
import pytest

import energymodels as em
from energymodels.testing import check_term, check_unit, formulas

S, C = em.Spin("s", 4, bias=0.2), em.Categorical("c", 2, states=list("xyz"))
N, G = em.Count("n", 2, most=2), em.Gaussian("g", 2)
WIDE = em.Binary("w", 9)


class Uneven(em.Discrete):
    """A user's kind, with values that float32 cannot hold exactly."""

    step: float = 0.1

    def domain(self):
        return [-300 * self.step, 0, self.step, 7 * self.step]

    def log_measure(self, x):
        return -np.abs(x) / 20


class Negative(em.Continuous):
    def domain(self):
        return -math.inf, -2


@pytest.mark.parametrize(
    "group",
    [em.Binary("b"), S, C, G, N, em.Rectified("r"), em.Bounded("u", lower=-2, upper=0.1),
     Uneven("e", step=0.3), Negative("m")],
    ids=repr,
)  # fmt: skip
def test_kinds_of_unit_conform(group):
    check_unit(group)


@pytest.mark.parametrize(
    "term",
    [
        em.Coupling(S, S, weight=np.full((4, 4), 0.3)),
        em.Product(N, N, S[:2], weight=[0.2, -0.1]),
        em.Table(C, N, energy=[[0, 1, np.inf], [0.5, 0, 1], [0, -1, 0]]),
        formulas.blend(S[1:], S[:-1], weight=0.7, slant=[0.3, 0.1, -1]),
        formulas.blend(G[0], S, weight=0.7, slant=0.3),
        formulas.saturation(em.Sum(WIDE, np.linspace(-1, 1, 18).reshape(2, 9), 0.3), weight=1.0),
        formulas.at_most(em.Sum(WIDE), bound=2),
    ],
    ids=repr,
)
def test_kinds_of_term_conform(term):
    check_term(term)


def test_inputs_are_given():
    x = em.Input("x", 4)
    check_term(formulas.blend(x, S, weight=0.7, slant=0.3), given={"x": [0.5, 1, -1, 2]})


def failed_checks(check, subject):
    with pytest.raises(AssertionError, match="does not conform") as raised:
        check(subject)
    return set(re.findall(r"^- (\w+):", str(raised.value), re.M))


class ForgetsItsMeasure(em.Count):
    def base_field(self):
        return np.zeros(self.width)


class DrawsItsMode(em.Rectified):
    def draw(self, field, rng):
        return self.mode(field)


class BorrowsKernels(em.Rectified):
    kernels = em.Gaussian.kernels


class HidesAnOption(em.Discrete):
    def __init__(self, *arguments, top=1, **options):
        self.top = top
        super().__init__(*arguments, **options)

    def domain(self):
        return [0, self.top]


@pytest.mark.parametrize(
    ("group", "failures"),
    [
        (ForgetsItsMeasure("x", most=3), {"mathematics", "energy", "conditionals", "samplers"}),
        (DrawsItsMode("x"), {"mathematics", "samplers"}),
        (BorrowsKernels("x"), {"samplers"}),
        (HidesAnOption("x", top=5), {"options"}),
    ],
    ids=lambda value: repr(sorted(value) if isinstance(value, set) else value),
)
def test_wrong_kinds_of_unit_are_rejected(group, failures):
    assert failed_checks(check_unit, group) == failures


class Doubled(em.Product):
    def energy(self, values, params):
        return 2 * super().energy(values, params)


class KeepsEveryClique(em.Product):
    def keeping(self, cliques):
        return self


class RestoresBackwards(em.Product):
    kind = "test_conformance.backwards"

    @classmethod
    def restore(cls, selections, params, arrays):
        return cls(*(selection[::-1] for selection in selections), **params)


em.TERMS.register(RestoresBackwards.kind, RestoresBackwards)


def wrong_slope(a, b, *, rate):
    return a * b * math.exp(-rate)


@em.term(gradients={"rate": wrong_slope})
def decaying_bond(a, b, *, rate):
    return a * b * math.exp(-rate)


@em.term(register=False)
def never_registered(a, b, *, weight):
    return weight * a * b


@pytest.mark.parametrize(
    ("term", "failures"),
    [
        (
            Doubled(S[1:], S[:-1], weight=0.4),
            {"energy", "conditionals", "gradients", "samplers", "files"},
        ),
        (KeepsEveryClique(S[1:], S[:-1], weight=0.4), {"cliques", "files"}),
        (RestoresBackwards(S[1:], S[:-1], weight=[0.4, 0, -1]), {"files"}),
        (decaying_bond(S[1:], S[:-1], rate=0.5), {"gradients"}),
        (never_registered(S[1:], S[:-1], weight=0.5), {"files"}),
    ],
    ids=lambda value: repr(sorted(value) if isinstance(value, set) else value),
)
def test_wrong_kinds_of_term_are_rejected(term, failures):
    assert failed_checks(check_term, term) == failures


def test_a_kind_in_place_of_an_example_is_explained():
    with pytest.raises(TypeError, match="expected an example of it on a few units"):
        check_term(decaying_bond)
    with pytest.raises(TypeError, match=r"expected a group such as em\.Count"):
        check_unit(em.Count)
