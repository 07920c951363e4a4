import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from energymodels.numerics.streams import generator, new_streams, normal, random_bits, uniform
from energymodels.numerics.vectors import WIDTH, store
from tests.numerics.kernels import compiled


def sampler(function, dtype=np.float32):
    @compiled
    def run(stream, out):
        for row in range(len(out)):
            store(out, row * WIDTH, function(stream))

    def draw(stream, n_rows):
        out = np.empty((n_rows, WIDTH), dtype)
        run(stream, out)
        return out

    return draw


draw_uniform, draw_normal = sampler(uniform), sampler(normal)


def stream(seed):
    return new_streams(generator(seed), 1)[0]


def xoshiro128_plus_plus(state, count):
    """Blackman and Vigna's recurrence, one step at a time."""

    def rotate(x, by):
        return (x << by) | (x >> (32 - by))

    s = list(state.reshape(4, WIDTH).copy())
    for _ in range(count):
        yield rotate(s[0] + s[3], 7) + s[0]
        shifted = s[1] << 9
        for target, source in ((2, 0), (3, 1), (1, 2), (0, 3)):
            s[target] ^= s[source]
        s[2] ^= shifted
        s[3] = rotate(s[3], 11)


def test_each_lane_is_xoshiro128_plus_plus():
    expected = list(xoshiro128_plus_plus(stream(0), 100))
    assert_array_equal(sampler(random_bits, np.uint32)(stream(0), 100), expected)


def test_uniforms_exclude_both_ends():
    state = stream(0)
    words = state.reshape(4, WIDTH)
    words[0], words[3, 0], words[3, 1] = 0, 0, 2**32 - 1  # The output is word 3, rotated.
    assert draw_uniform(state, 1)[0, :2].tolist() == [2.0**-32, 1 - 2.0**-24]


@pytest.mark.parametrize(
    ("draw", "law"), [(draw_uniform, stats.uniform), (draw_normal, stats.norm)]
)
def test_draws_follow_their_law_and_are_uncorrelated(draw, law):
    x = draw(stream(1), 20_000).astype(float)
    assert stats.kstest(x.ravel(), law.cdf).pvalue > 1e-3
    n_in_tails = int(((x < law.ppf(1e-4)) | (x > law.isf(1e-4))).sum())
    assert stats.binomtest(n_in_tails, x.size, 2e-4).pvalue > 1e-3
    across_lanes_and_steps = np.corrcoef(x[1:].T, x[:-1].T) - np.eye(2 * WIDTH)
    assert np.abs(across_lanes_and_steps).max() < 5 / np.sqrt(len(x))


def test_a_stream_depends_on_the_seed_and_its_index_alone():
    few, many = new_streams(generator(3), 2), new_streams(generator(3), 5)
    assert_array_equal(few, many[:2])
    assert not np.array_equal(few, new_streams(generator(4), 2))
    assert not np.array_equal(few[0], few[1])


def test_a_generator_is_used_as_it_is():
    rng = np.random.default_rng(0)
    assert generator(rng) is rng


@pytest.mark.parametrize("seed", [-1, 0.5, "0", True])
def test_a_bad_seed_is_named(seed):
    with pytest.raises((TypeError, ValueError), match=r"seed is .*expected a whole number"):
        generator(seed)
