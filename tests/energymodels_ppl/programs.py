"""Hypothesis strategies for the source code of small programs."""

import math

import numpy as np
from hypothesis import strategies as st

MOST_STATES = 128
SHAPES = [(), (), (2,), (2,), (3,), (2, 2)]


class Writer:
    """Writes one program. Every method returns an expression that broadcasts to its `shape`."""

    def __init__(self, draw, with_params):
        self.draw, self.with_params = draw, with_params
        self.rng = np.random.default_rng(draw(st.integers(0, 2**16)))
        self.lines, self.variables, self.n_states, self.settings = [], [], 1, {}

    def choose(self, *options):
        return self.draw(st.sampled_from(options))

    def numbers(self, shape, low=-4, high=5):
        """Multiples of a quarter, so that comparisons do not depend on rounding."""
        values = (self.rng.integers(low, high, shape) / 4).tolist()
        return f"np.array({values})"

    def units(self, shape, variables=None):
        name, own, _ = self.choose(*(variables or self.variables))
        if not own:
            return f"({name} + np.zeros({shape}))" if shape else name
        if own == shape:
            return self.choose(name, f"{name}[::-1]", f"{name}.T", f"np.roll({name}, 1, -1)")
        return f"{name}.ravel()[np.array({self.rng.integers(math.prod(own), size=shape).tolist()})]"

    def index(self, shape):
        """Whole numbers from -1 to 2."""
        if self.choose(True, True, False):
            return self.units(shape)
        return f"(({self.units(shape)} + {self.units(())}) % 3)"

    def truth(self, shape, depth):
        kind = self.choose("compare", "compare", "logic", "not", "all") if depth else "compare"
        if kind == "logic":
            symbol = self.choose("&", "|", "^")
            return f"({self.truth(shape, depth - 1)} {symbol} {self.truth((), depth - 1)})"
        if kind == "not":
            return f"(~{self.truth(shape, depth - 1)})"
        if kind == "all":
            return f"{self.truth((*shape, 2), depth - 1)}.{self.choose('all', 'any')}(-1)"
        symbol = self.choose("==", "!=", "<", "<=", ">", ">=")
        other = self.choose(self.units(shape), "0", "1")
        return f"({self.real(shape, depth, exact=True)} {symbol} {other})"

    def real(self, shape, depth, exact=False):
        if not depth:
            return self.units(shape)

        def inner(shape=shape):
            return self.real(shape, self.choose(depth - 1, 0), exact)

        def weight(shape):
            if exact or not self.with_params or self.choose(True, False):
                return self.numbers(shape)
            name = f"w{len(self.lines)}"
            self.lines.append(f"{name} = ppl.param({name!r}, {self.numbers(shape)})")
            return self.choose(name, f"{name}.T") if shape[::-1] == shape else name

        forms = [
            lambda: f"({weight(self.choose(shape, ()))} * {inner()})",
            lambda: f"({inner()} {self.choose('+', '-', '*')} {inner(self.choose(shape, ()))})",
            lambda: f"(({inner()} - {weight(shape)}) ** 2 / 4)",
            lambda: f"ppl.where({self.truth(shape, depth - 1)}, {inner()}, {weight(())})",
            lambda: f"ppl.where({self.numbers(shape)} > 0, {inner()}, {inner()})",
            lambda: f"(1.0 * {self.truth(shape, depth - 1)})",
            lambda: f"{inner((*shape, 2))}.{self.choose('sum', 'sum', 'max', 'prod')}(axis=-1)",
            lambda: f"{inner((3, *shape))}.sum(axis=0)",
            lambda: f"({inner((3,))} @ {weight((*shape[:-1], 3, *shape[-1:]))})",
            lambda: f"ppl.array({weight((3,))})[{self.index(shape)}]",
            lambda: f"ppl.array({weight((3, 3))})[{self.index(shape)}, {self.index(())}]",
            lambda: f"ppl.array({inner((*shape, 3))})[..., {self.index(())}]",
            lambda: f"ppl.array({inner((3,))})[{self.index(shape)}]",
            lambda: f"ppl.array(ppl.stack([{inner()}, {inner()}, {inner()}]))[{self.index(())}]",
            lambda: f"ppl.{self.choose('minimum', 'maximum')}({inner()}, {inner()})",
            lambda: f"abs({inner()})",
        ]
        if shape:
            first, rest = (1, *shape[1:]), (shape[0] - 1, *shape[1:])
            forms += [lambda: f"ppl.concatenate([{inner(first)}, {inner(rest)}])"] * (shape[0] > 1)
        if not exact:
            forms += [
                lambda: f"ppl.tanh({inner()})",
                lambda: f"({inner()} / (3 + {self.units(())}))",
            ]
        return self.draw(st.sampled_from(forms))()

    def parameter(self, shape):
        if not self.variables:
            return self.numbers(shape)
        return (
            f"ppl.clip({self.real(shape, 2)}, -9, 9)"
            if self.choose(0, 0, 1)
            else self.real(shape, 1)
        )

    def finite(self, shape):
        kind = self.choose("logits", "probs", "categorical", "table", "binomial", "spins")
        if kind == "spins":
            return "ppl.Spins()", [-1, 1]
        if kind == "logits":
            return f"ppl.Bernoulli(logits={self.parameter(shape)})", [0, 1]
        if kind == "categorical":
            return f"ppl.Categorical(logits={self.parameter((*shape, 3))})", [0, 1, 2]
        if kind == "table":
            rows = self.rng.dirichlet(np.ones(3), 3) * (self.rng.random((3, 3)) > 0.2) + [0, 0.1, 0]
            index = self.index(shape) if self.variables else 0
            table = (rows / rows.sum(1, keepdims=True)).tolist()
            return f"ppl.Categorical(ppl.array({table})[{index}])", [0, 1, 2]
        chance = (
            f"ppl.array({self.numbers((3,), 0, 5)})[{self.index(shape) if self.variables else 0}]"
        )
        if kind == "probs":
            return f"ppl.Bernoulli({chance})", [0, 1]
        return f"ppl.Binomial(2, {chance})", [0, 1, 2]

    def some_missing(self, values, shape):
        found = np.where(self.rng.random(shape) < 0.3, np.nan, self.rng.choice(values, shape))
        return found.tolist()

    def statement(self):
        kinds = [
            "sample",
            "sample",
            "observe",
            "factor",
            "factor",
            "constrain",
            "normal",
            "poisson",
        ]
        kind = self.choose(*kinds) if self.variables else "sample"
        shape, name = self.choose(*SHAPES), f"x{len(self.lines)}"
        if kind in ("sample", "observe") and self.n_states * 3 ** math.prod(shape) <= MOST_STATES:
            distribution, values = self.finite(shape)
            self.n_states *= len(values) ** math.prod(shape)
            line = f"{name} = ppl.sample({name!r}, {distribution}, shape={shape})"
            if kind == "observe":
                seen = self.some_missing(values, shape)
                line = f"{name} = ppl.observe({name!r}, {distribution}, {seen})"
            elif len(shape) == 1 and self.choose(True, False):
                line = f"with ppl.plate('p', {shape[0]}): " + line.replace(f", shape={shape}", "")
            if kind == "sample" and self.variables and self.choose(False, False, False, True):
                self.settings[name] = self.some_missing(values, shape)
            self.variables.append((name, shape, values))
        elif kind == "constrain":
            line = f"ppl.constrain({self.truth(shape, 1)} | {self.truth((), 0)})"
            line = self.choose(line, f"ppl.constrain({self.truth((), 2)})")
        elif kind == "normal":
            scale = f"ppl.array({self.numbers((3,), 3, 9)})[{self.index(())}]"
            normal = f"ppl.Normal({self.parameter(shape)}, {self.choose(scale, 1.5)})"
            line = f"ppl.observe({name!r}, {normal}, {self.numbers(shape)})"
        elif kind == "poisson":
            rate = f"ppl.array({self.numbers((3,), 0, 9)})[{self.index(shape)}]"
            line = (
                f"ppl.observe({name!r}, ppl.Poisson({rate}), {self.some_missing(range(4), shape)})"
            )
        else:
            line = f"ppl.factor({self.real(shape, 3)} / 4)"
        self.lines.append(line)


@st.composite
def programs(draw, with_params=False):
    """The source of `def program(ppl)`, and values for some of its variables to be set to."""
    writer = Writer(draw, with_params)
    for _ in range(draw(st.integers(2, 6))):
        writer.statement()
    return "\n    ".join(["def program(ppl):", *writer.lines]), writer.settings
