import numpy as np
import pytest
from scipy import special

import energymodels as em

ACTIVATIONS = {"logistic": special.expit, "tanh": np.tanh, "identity": lambda x: x}


def randomised(model, spread=0.3):
    rng = np.random.default_rng(0)
    values = {name: spread * rng.normal(size=x.shape) for name, x in model.parameters.items()}
    return model.with_parameters({n: np.exp(x) if "scale" in n else x for n, x in values.items()})


@pytest.mark.parametrize("kind", [em.Binary, em.Spin, em.Gaussian])
def test_a_layer_gives_the_hidden_means(kind):
    v, c, h = em.Spin("v", 3), em.Categorical("c", 1, states=3), kind("h", 2, hidden=True)
    model = randomised(em.Model(v, c, em.Coupling(v, h), em.Coupling(c, h)))
    (layer,) = em.feed_forward(model)
    found = ACTIVATIONS[layer.activation]([1, -1, 1, 0, 0, 1] @ layer.weight + layer.bias)
    assert np.allclose(found, em.moments(model, h, given={"v": [1, -1, 1], "c": [2]}).value)


def test_a_label_group_becomes_the_last_layer():
    v, y, h = em.Binary("v", 4), em.Categorical("y", states=3), em.Binary("h", 5, hidden=True)
    model = randomised(em.Model(em.Coupling(v, h), em.Coupling(y, h)))
    first, last = em.feed_forward(model, output="y")
    assert (first.weight.shape, last.activation, last.groups) == ((4, 5), "softmax", ("y",))
    h = np.array([1, 0, 0, 1, 1])
    expected = em.marginals(model, given={"h": h})["y"].value
    assert np.allclose(special.softmax(h @ last.weight + last.bias), expected)


def test_data_puts_the_pull_from_above_into_the_bias():
    model = randomised(em.dbm(5, 4, 3)).with_parameters({"h1-h2.weight": 0.7, "h2.bias": 3.0})
    data = np.random.default_rng(1).integers(2, size=(20, 5))
    truth = em.encode(model, data)[:, :4]
    errors = [
        np.abs(special.expit(data @ layers[0].weight + layers[0].bias) - truth).max()
        for layers in (em.feed_forward(model), em.feed_forward(model, data))
    ]
    assert errors[0] > 0.3
    assert errors[1] < 0.01


def test_what_no_network_can_hold_is_refused():
    v, h = em.Binary("v", 2), em.Binary("h", 1, hidden=True)
    with pytest.raises(ValueError, match="more than two units"):
        em.feed_forward(em.Model(em.Product(v[0], v[1], h)))
    with pytest.raises(ValueError, match="no layer above"):
        em.feed_forward(em.hopfield(3))
    with pytest.raises(ValueError, match="one kind in a layer"):
        em.feed_forward(em.Model(em.Coupling(v, h), em.Coupling(v, em.Spin("g", 1, hidden=True))))


def test_a_belief_network_gives_its_recognition_weights_and_then_its_top():
    model = randomised(em.dbm(5, 4, 3).directed(keep_top=True))
    first, top = em.feed_forward(model)
    (name,) = (n for n, x in model.recognition.parameters.items() if x.ndim == 2)
    assert np.array_equal(first.weight, model.parameters[name])
    assert np.array_equal(top.weight, model.parameters["h1-h2.weight"])
