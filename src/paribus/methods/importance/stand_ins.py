"""Estimators for scikit-learn's scorers to call, which hand back the predictions that they are
given in place of rows. Importing this loads scikit-learn."""

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin


class Regressor(RegressorMixin, BaseEstimator):
    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions[:, 0]


class Classifier(ClassifierMixin, BaseEstimator):
    def __init__(self, labels: np.ndarray) -> None:
        self.labels = self.classes_ = labels

    def predict(self, probabilities: np.ndarray) -> np.ndarray:
        return self.labels[probabilities.argmax(axis=1)]

    def predict_proba(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities
