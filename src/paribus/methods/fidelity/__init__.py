"""Local fidelity: is the model right, on average, for the rows most like a given one?

`neighborhoods` are worked out once per explainer, `judge` tests their residuals for a block of
rows, `coverage` finds the rows unlike the data, and `reasons` and `summary` put it into words.
"""

from paribus.methods.fidelity.method import local_fidelity, verdicts
from paribus.methods.fidelity.result import LocalFidelity

__all__ = ["LocalFidelity", "local_fidelity", "verdicts"]
