"""Local fidelity: is the model right for the rows most like a given one?"""

from paribus.methods.fidelity.compute import local_fidelity
from paribus.methods.fidelity.result import LocalFidelity

__all__ = ["LocalFidelity", "local_fidelity"]
