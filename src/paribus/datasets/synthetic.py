"""Made-up apartment prices, for checking an explanation against a formula that is known."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from paribus.errors import InputError, check_count

if TYPE_CHECKING:
    import pandas as pd

DISTRICT_PREMIUM = {
    "Old Town": 1500.0,
    "Riverside": 800.0,
    "University": 450.0,
    "Parkside": 200.0,
    "Northfield": 0.0,
    "Docks": -350.0,
}
NOISE = 100.0


def apartments(n_rows: int = 2000, random_state: int = 0) -> pd.DataFrame:
    """Generate apartments, priced by `apartment_price` plus normal noise with deviation 100.

    Parameters
    ----------
    n_rows : int
        How many apartments.
    random_state : int
        The seed. Use another one for a test set.

    Returns
    -------
    pandas.DataFrame
        `construction_year`, `area` (square meters), `floor`, `rooms`, `district`, and the
        outcome `price` (per square meter). `rooms` follows `area` but has no effect on price.

    Examples
    --------
    >>> apartments(500).shape
    (500, 6)
    """
    import pandas as pd

    check_count("n_rows", n_rows)
    check_count("random_state", random_state, least=0)
    rng = np.random.default_rng(random_state)
    area = rng.uniform(20, 150, n_rows).round(1)
    table = pd.DataFrame(
        {
            "construction_year": rng.integers(1920, 2021, n_rows),
            "area": area,
            "floor": rng.integers(1, 11, n_rows),
            "rooms": np.rint(area / 27 + rng.normal(0, 0.6, n_rows)).clip(1, 6).astype(np.int64),
            "district": pd.Categorical.from_codes(
                rng.integers(len(DISTRICT_PREMIUM), size=n_rows), list(DISTRICT_PREMIUM)
            ),
        }
    )
    return table.assign(price=(apartment_price(table) + rng.normal(0, NOISE, n_rows)).round())


def apartment_price(rows: Any) -> np.ndarray:
    """Compute the true price per square meter of each apartment.

    The price is ``4500 + 0.3 (construction_year - 1970)² - 8 area - 60 floor``, plus a premium
    for the district, from 1,500 in Old Town to -350 in Docks. It is a sum of one term per
    feature, and the term for the year is U-shaped: a linear model misses it.

    Parameters
    ----------
    rows : table
        A pandas, Polars or PyArrow table with the columns of `apartments`.

    Returns
    -------
    numpy.ndarray
        One price per row. The function can itself be given to `Explainer` as a model.
    """
    year, area, floor = (
        np.asarray(rows[name], dtype=float) for name in ("construction_year", "area", "floor")
    )
    return 4500 + 0.3 * (year - 1970) ** 2 - 8 * area - 60 * floor + _premiums(rows["district"])


def _premiums(districts: Any) -> np.ndarray:
    names = np.asarray(districts, dtype=object).ravel()
    try:
        return np.array([DISTRICT_PREMIUM[name] for name in names])
    except KeyError as error:
        known = ", ".join(map(repr, DISTRICT_PREMIUM))
        raise InputError(f"rows has district={error}, which is not one of {known}.") from None
