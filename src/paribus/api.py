"""The public names."""

from paribus.data.column import Column
from paribus.errors import InputError
from paribus.explainer import Explainer
from paribus.live import Explorer
from paribus.methods.advice import Advice
from paribus.methods.break_down import BreakDown
from paribus.methods.compare import Comparison
from paribus.methods.dependence import Dependence
from paribus.methods.fidelity import LocalFidelity
from paribus.methods.importance import Importance
from paribus.methods.interactions import Interactions
from paribus.methods.monitor import Monitoring
from paribus.methods.monotonicity import Monotonicity
from paribus.methods.neighbors import Neighbors
from paribus.methods.performance import Performance
from paribus.methods.prediction_interval import PredictionIntervals
from paribus.methods.reasons import Reasons
from paribus.methods.segments import Segmented
from paribus.methods.shapley import Shapley
from paribus.methods.stability import LocalStability
from paribus.methods.weak_spots import WeakSpots
from paribus.methods.what_if import Oscillations, WhatIf
from paribus.methods.what_if_2d import WhatIf2D
from paribus.models.predicts import Quantile
from paribus.neighbors.metrics import Gower, Minkowski
from paribus.report import Report

__all__ = [
    "Advice", "BreakDown", "Column", "Comparison", "Dependence", "Explainer", "Explorer", "Gower",
    "Importance", "InputError", "Interactions", "LocalFidelity", "LocalStability", "Minkowski",
    "Monitoring", "Monotonicity", "Neighbors", "Oscillations", "Performance", "PredictionIntervals",
    "Quantile", "Reasons", "Report", "Segmented", "Shapley", "WeakSpots", "WhatIf", "WhatIf2D",
]  # fmt: skip
