"""Interventional Shapley values.

A set of features is worth the mean prediction over the background when they are fixed at the
row's values. A feature's value is what it adds to those before it, averaged over all orders.
"""

from paribus.methods.shapley.method import shapley
from paribus.methods.shapley.result import Shapley

__all__ = ["Shapley", "shapley"]
