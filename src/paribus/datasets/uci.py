"""Two real tables from the UCI Machine Learning Repository. Credits are in files/NOTICE.md."""

from __future__ import annotations

import json
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def credit_default() -> pd.DataFrame:
    """Load 30,000 credit-card clients of a Taiwanese bank, April to September 2005.

    Returns
    -------
    pandas.DataFrame
        23 features and the outcome `default`: "yes" if the client missed the next payment.
        Amounts are in New Taiwan dollars. In `months_late_sep` and its like, 0 and below
        mean that the client was not late.

    References
    ----------
    I-Cheng Yeh, Default of Credit Card Clients, https://doi.org/10.24432/C55S3H, CC BY 4.0.

    Examples
    --------
    >>> credit_default().shape
    (30000, 24)
    """
    return _load("credit_default")


def german_credit() -> pd.DataFrame:
    """Load 1,000 loans made by a German bank in the 1970s.

    Returns
    -------
    pandas.DataFrame
        19 features and the outcome `risk`, "good" or "bad". Levels carry the labels of
        Ulrike Grömping's 2019 correction, so they differ from those in most other copies.

    References
    ----------
    Hans Hofmann, Statlog (German Credit Data), https://doi.org/10.24432/C5NC77, CC BY 4.0.

    Examples
    --------
    >>> german_credit().shape
    (1000, 20)
    """
    return _load("german_credit")


def _load(name: str) -> pd.DataFrame:
    import pandas as pd

    folder = files("paribus.datasets") / "files"
    levels = json.loads((folder / f"{name}.levels.json").read_bytes())
    dtypes = {column: pd.CategoricalDtype(values) for column, values in levels.items()}
    with (folder / f"{name}.csv.xz").open("rb") as file:
        return pd.read_csv(file, compression="xz", dtype=dtypes)
