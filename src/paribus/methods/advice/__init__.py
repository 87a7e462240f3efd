"""Advice: the cheapest few sets of changes that bring a prediction to a goal.

These are counterfactual explanations (Wachter, Mittelstadt and Russell, 2017) that keep to actions
a person can take, each costing its shift in percentile (Ustun, Spangher and Liu, 2019).
"""

from paribus.methods.advice.compute import advise
from paribus.methods.advice.result import Advice

__all__ = ["Advice", "advise"]
