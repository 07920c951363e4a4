"""Boltzmann machines as scikit-learn estimators. Each exposes its trained model as `model_`."""

from energymodels_sklearn.classifier import RBMClassifier
from energymodels_sklearn.imputer import BoltzmannImputer
from energymodels_sklearn.rbm import BernoulliRBM

__all__ = ["BernoulliRBM", "BoltzmannImputer", "RBMClassifier"]
