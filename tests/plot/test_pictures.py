import io
import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import energymodels as em
from energymodels import plot

RNG = np.random.default_rng(0)
# Invalid as a formula, and hidden from a legend by its underscore.
AWKWARD = r"_$\nope{$"


def new():
    return Figure((3, 3)).subplots()


def shown(ax):
    return ax.images[0].get_array().filled(np.nan)


def random_weights(model):
    return model.with_parameters({n: RNG.normal(size=v.shape) for n, v in model.parameters.items()})


def test_images_are_tiled_in_reading_order():
    grid = plot.images(np.arange(12).reshape(3, 4), new()).images[0].get_array().filled(-1)
    assert grid.tolist() == [
        [0, 1, -1, 4, 5], [2, 3, -1, 6, 7], [-1] * 5, [8, 9, -1, -1, -1], [10, 11, -1, -1, -1],
    ]  # fmt: skip


def test_completions_mark_what_was_missing():
    ax = plot.completions([[1, np.nan]], [[1, 0]], new(), truth=[[1, 1]], shape=(1, 2))
    np.testing.assert_array_equal(shown(ax)[::2], [[1, np.nan], [1, 0], [1, 1]])
    assert np.argwhere(ax.images[1].get_array()[..., 3]).tolist() == [[0, 1]]
    assert ax.get_yticks().tolist() == [0, 2, 4]


def test_each_row_of_samples_is_a_chain_that_ends_with_its_last_draw():
    model = em.Model(em.Gaussian("g", (2, 3)), em.Binary("h", 9, hidden=True))
    samples = em.sample(model, 10, n_chains=3, seed=0)
    grid = shown(plot.samples(samples, new(), count=6))
    np.testing.assert_array_equal(grid[3:5, :3], samples["g"][1, 4])
    np.testing.assert_array_equal(grid[6:, 4:], samples["g"][2, -1])


@pytest.mark.parametrize("flipped", [False, True])
def test_filters_are_columns_of_the_weights_however_they_were_declared(flipped):
    v, h, weight = em.Binary("v", (2, 3)), em.Binary("h", 2, hidden=True), RNG.normal(size=(6, 2))
    term = em.Coupling(h, v, weight.T) if flipped else em.Coupling(v, h, weight)
    grid = shown(plot.filters(em.Model(term), new()))
    np.testing.assert_array_equal(grid[:, 4:], weight[:, 1].reshape(2, 3))


def test_deep_filters_multiply_the_weights_below():
    model = random_weights(em.dbm(4, 3, 1))
    product = model.parameters["v-h1.weight"] @ model.parameters["h1-h2.weight"]
    np.testing.assert_allclose(
        shown(plot.filters(model, new(), hidden="h2")).ravel(), product[:, 0]
    )


def test_couplings_are_second_differences_of_the_energy():
    s, b = em.Spin("s", 3), em.Binary("b", 2)
    model = random_weights(em.Model(em.Coupling(s, b), em.Table(b, s[1:]), em.Table(s[2], s[0])))
    low, expected = np.array([-1, -1, -1, 0, 0]), np.zeros((5, 5))
    for i, j in itertools.permutations(range(5), 2):
        x = np.tile(low, (4, 1))
        x[[1, 3], i] = x[[2, 3], j] = 1
        energy = model.energy({"s": x[:, :3], "b": x[:, 3:]})
        expected[i, j] = energy @ [-1, 1, 1, -1] / ((1 - low[i]) * (1 - low[j]))
    np.testing.assert_allclose(shown(plot.couplings(model, new())), expected, atol=1e-12)


def test_real_units_show_partial_correlations_in_any_units():
    g = em.Gaussian("g", 2, scale=[1e-3, 20.0])
    model = em.Model(em.Product(g[0], g[1], weight=25.0))
    np.testing.assert_allclose(shown(plot.couplings(model, new())), [[0, 0.5], [0.5, 0]])


def test_categorical_strengths_ignore_what_is_only_a_bias():
    c, table = em.Categorical("c", 3, states=3), RNG.normal(size=(3, 3))
    biases = np.add.outer([1.0, 5, 2], [3, 0, 9])
    model = em.Model(
        em.Table(c[0], c[1], energy=table + biases), em.Table(c[1], c[2], energy=biases)
    )
    centred = table - table.mean(0) - table.mean(1)[:, None] + table.mean()
    expected = [np.linalg.norm(centred), 0, 0]
    np.testing.assert_allclose(shown(plot.couplings(model, new()))[1], expected, atol=1e-12)


def test_a_table_over_counts_shows_though_it_has_no_slope():
    n = em.Count("n", 2, most=2)
    model = em.Model(em.Table(n[0], n[1], energy=np.diag([0, 1, 0])))
    assert shown(plot.couplings(model, new()))[0, 1] > 0.1


def test_traces_follow_each_chain():
    s = em.Spin("s", 3, bias=0.5)
    samples = em.sample(em.Model(s), 20, n_chains=3, seed=0)
    values = samples["s"]
    for of, expected in [
        (None, values.mean(-1)), (s[1], values[..., 1]), (em.Model(s), -0.5 * values.sum(-1)),
        (lambda draws: draws["s"].max(-1), values.max(-1)),
    ]:  # fmt: skip
        lines = plot.traces(samples, new(), of=of, n_chains=2).lines
        np.testing.assert_allclose([line.get_ydata() for line in lines], expected[:2])


def test_the_learning_curve_prefers_likelihood_and_parts_rounds():
    history = {
        "epoch": [1, 2, 3, 4],
        "round": [1, 1, 1, 2],
        "train_cross_entropy": [9, 8, 7, 6],
        "validation_log_likelihood": [-9, np.nan, -7, -8],
    }
    (line,) = plot.learning_curve(history, new()).lines
    np.testing.assert_array_equal(line.get_xydata().T, [[1, 3, np.nan, 4], [-9, -7, np.nan, -8]])


def test_the_architecture_has_the_edges_of_the_graph():
    full = em.boltzmann(3, 2)
    counts = [
        len(plot.architecture(model, new()).collections[1].get_segments())
        for model in (full, full.without("v", "v"), em.rbm(3, 2))
    ]
    assert counts == [10, 7, 6]


def test_arrows_point_from_parents_to_children():
    model = random_weights(em.dbm(3, 2, 2))
    dbn = model.directed(keep_top=True)
    *arrows, recognition = plot.architecture(dbn, new()).collections[2].get_paths()
    assert len(arrows) == 6
    assert all(path.vertices[0, 1] < path.vertices[1:3, 1].mean() < 1 for path in arrows)
    assert recognition.vertices[0, 1] > recognition.vertices[1, 1]
    np.testing.assert_array_equal(*(shown(plot.couplings(m, new())) for m in (dbn, model)))


def test_the_factor_graph_links_each_clique_to_its_units():
    s = em.Spin("s", 4)
    model = em.Model(em.Product(s[0], s[1], s[3]), em.Product(s[1], s[2]), em.Table(s[2], s[1]))
    ax = plot.factor_graph(model, new())
    names, factors = {text.xy: text.get_text() for text in ax.texts}, {}
    for factor, unit in ax.collections[0].get_segments():
        factors.setdefault(tuple(factor), []).append(names[tuple(unit)])
    assert sorted(factors.values()) == [["s[0]", "s[1]", "s[3]"], ["s[1]", "s[2]"]]


def test_names_stay_text():
    c = em.Categorical(AWKWARD, (2, 2), states=[AWKWARD, "b"], labels=[AWKWARD, 1, 2, 3])
    model = em.Model(em.Table(c[0], c[1], energy=np.eye(2)))
    samples = em.sample(model, 8, seed=0)
    for draw, subject in [
        (plot.architecture, model), (plot.factor_graph, model), (plot.couplings, model),
        (plot.samples, samples), (plot.traces, samples),
    ]:  # fmt: skip
        figure = draw(subject, new()).figure
        figure.savefig(io.BytesIO(), format="raw", dpi=20)
        assert any(AWKWARD in text.get_text() for text in figure.findobj(Text)), draw


@pytest.mark.parametrize("model", [em.Model(em.Spin("s")), em.Model(em.Gaussian("g", (3, 1)))])
def test_models_without_edges_are_drawn(model):
    for draw in (plot.architecture, plot.factor_graph, plot.couplings):
        ax = new()
        assert draw(model, ax) is ax
        assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: plot.images(np.ones((2, 5)), ax), r"shape \(2, 5\).*shape=\(height, width\)"),
        (lambda ax: plot.images(np.ones((0, 4)), ax), r"shape \(0, 4\)"),
        (lambda ax: plot.images(np.ones((2, 4)), 3), "expected one matplotlib Axes"),
        (lambda ax: plot.filters(em.dbm(4, 2), ax, hidden="h11"), "did you mean 'h1'"),
        (lambda ax: plot.filters(em.hopfield(4), ax), "no hidden units"),
        (lambda ax: plot.factor_graph(em.rbm(500, 1), ax), "501 units; the limit is 400"),
        (lambda ax: plot.couplings(em.Model(em.Spin("s", 5000)), ax), "5,000 × 5,000"),
        (lambda ax: plot.completions(np.ones((2, 4)), np.ones((3, 4)), ax), "different shapes"),
        (lambda ax: plot.samples(np.ones((2, 4)), ax), "use plot.images"),
        (lambda ax: plot.learning_curve({"epoch": []}, ax), "no scores"),
        (lambda ax: plot.architecture(em.Model(), ax), "0 groups"),
    ],
)
def test_mistakes_are_named(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(new())
