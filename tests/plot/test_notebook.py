from html.parser import HTMLParser

import numpy as np
import pytest

import energymodels as em
from energymodels.plot.notebook import as_html

MARKUP = '<img src="x">&lt;'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_names_stay_text():
    c = em.Categorical(MARKUP, 2, states=[MARKUP, "b"], bias=[3, 0])
    model = em.Model(em.Table(c[0], c[1], energy=em.Param(np.eye(2), name=MARKUP, event_ndim=2)))
    data = [[MARKUP, "b"]] * 4
    results = [
        model, em.sample(model, 8, seed=0), em.minimize(model), em.settle(model, {MARKUP: data}),
        em.fit(model, data, epochs=3, seed=0), em.Estimate(1.0, 0.0, True, MARKUP, MARKUP),
    ]  # fmt: skip
    for result in results:
        page = Page(as_html(result))
        assert "img" not in page.tags
        assert MARKUP in "".join(page.texts)


def test_a_model_shows_its_family_picture_and_parameters():
    page = Page(as_html(em.rbm((28, 28), 500).with_parameters({"h.bias": em.Fixed(-2)})))
    assert "svg" in page.tags
    assert page.texts[1].startswith(" rbm with 1,284 units")
    assert "h.bias|500|-2|fixed" in "|".join(page.texts)


def test_large_results_give_small_pages():
    many = em.Model(*(em.Spin(f"s{i}") for i in range(500)))
    assert "and 460 more" in Page(as_html(many)).texts
    for result in [many, em.rbm(3000, 2000), em.Estimate(np.zeros((999, 999)), 0.1, False)]:
        assert len(as_html(result)) < 40_000


def test_chains_that_disagree_are_flagged():
    s = em.Spin("s", 2)
    model, start = em.Model(em.Product(s[0], s[1], weight=30.0)), {"s": [[1, 1], [-1, -1]]}
    stuck = em.sample(model, 20, init=start, sampler=em.Gibbs(), seed=0)
    assert "chains disagree" in stuck._repr_html_()
    assert "chains disagree" not in em.sample(model, 500, seed=0)._repr_html_()


@pytest.mark.parametrize("options", [{"n_draws": 1}, {"keep_draws": False}])
def test_samples_without_diagnostics_show_their_means(options):
    page = Page(em.sample(em.Model(em.Spin("s", bias=50.0)), seed=0, **options)._repr_html_())
    assert page.texts[-5:] == ["means", "s", "spin", "1", "1"]
