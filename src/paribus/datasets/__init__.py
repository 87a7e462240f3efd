"""Tables to try paribus on. Each is a pandas DataFrame whose last column is the outcome."""

from paribus.datasets.synthetic import apartment_price, apartments
from paribus.datasets.uci import credit_default, german_credit
from paribus.datasets.wording import columns

__all__ = ["apartment_price", "apartments", "columns", "credit_default", "german_credit"]
