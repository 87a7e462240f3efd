"""Telling when a row that is asked about is one of `data`, and so must not vouch for itself."""

from dataclasses import dataclass

import numpy as np

from paribus.context import Context
from paribus.data.table import Table
from paribus.stats.clusters import fingerprints


@dataclass(frozen=True, eq=False)
class Twins:
    """A hash of each row's features, which is all that is kept of them."""

    hashes: np.ndarray  # ascending
    rows: np.ndarray  # in the same order

    @classmethod
    def of(cls, context: Context) -> "Twins":
        def index() -> Twins:
            hashes = fingerprints(context.data.values.T)
            order = np.argsort(hashes, kind="stable")
            return cls(hashes[order], order)

        return context.remember("twins", index)

    def share_of(self, rows: Table) -> float:
        """Of `rows` that are rows of `data`; zero if those repeat, since new rows then would."""
        if np.count_nonzero(np.diff(self.hashes)) < 0.8 * len(self.hashes):
            return 0.0
        return float(np.mean(self.find(rows) >= 0))

    def find(self, rows: Table, names: np.ndarray | None = None) -> np.ndarray:
        """Each row's position in `data`, or -1.

        Of several rows with its features it is the one that has its name, given those of `data`,
        or else the first.
        """
        hashes = fingerprints(rows.values.T)
        first, end = (np.searchsorted(self.hashes, hashes, side) for side in ("left", "right"))
        found = np.where(first < end, self.rows.take(first, mode="clip"), -1)
        if names is not None and len(tied := np.flatnonzero(end - first > 1)):
            is_asked = np.isin(self.hashes, hashes[tied])
            keys = zip(
                self.hashes[is_asked].tolist(), names[self.rows[is_asked]].tolist(), strict=True
            )
            named = dict(zip(keys, self.rows[is_asked].tolist(), strict=True))
            asked = zip(hashes[tied].tolist(), rows.ids[tied].tolist(), found[tied], strict=True)
            found[tied] = [named.get((key, name), usual) for key, name, usual in asked]
        return found
