"""Models and checks that several test modules share."""

import numba
import numpy as np
import pandas as pd
import vl_convert

NASTY = ['</script><img src=x onerror="alert(1)">', "a.b[0]:c", 'it\'s "x" \\', "=1+1"]


def drawn(chart):
    """Validate a chart against the Vega-Lite schema, draw it, and return the SVG text."""
    spec = chart.spec()
    # Checking each record against the schema is slow, and says nothing about the chart.
    bare = chart.copy(deep=False)
    bare.datasets = {name: [] for name in spec["datasets"]}
    bare.to_dict(validate=True)
    return vl_convert.vegalite_to_svg(spec)


class BookForest:
    """R's random forest of the Titanic data, from its table of nodes."""

    def __init__(self, path):
        nodes = pd.read_csv(path)
        self.names = nodes.feature.dropna().unique().tolist()
        sets = nodes.left_levels.fillna("")
        self.levels = sorted({level for text in sets.unique() for level in text.split("|")})
        masks = {t: sum(1 << self.levels.index(v) for v in t.split("|")) for t in sets.unique()}
        self.roots = np.flatnonzero(nodes.node == 0)
        first = self.roots[nodes.tree.factorize()[0]]
        self.nodes = (
            pd.Index(self.names).get_indexer(nodes.feature),
            nodes.threshold.to_numpy(),
            sets.map(masks).to_numpy(dtype=np.int64),
            first + nodes.left.to_numpy(),
            first + nodes.right.to_numpy(),
            (nodes.leaf_class == "yes").to_numpy(dtype=float),
        )

    def __call__(self, rows):
        columns = [
            rows[name].to_numpy(dtype=float)
            if pd.api.types.is_numeric_dtype(rows[name])
            else pd.Index(self.levels).get_indexer(rows[name]) % 64  # a level never sent left: 63
            for name in self.names
        ]
        return _votes(np.column_stack(columns), self.roots, *self.nodes) / len(self.roots)


@numba.njit(cache=True)
def _votes(rows, roots, feature, threshold, left_levels, left, right, is_yes):
    votes = np.zeros(len(rows))
    for root in roots:
        for i in range(len(rows)):
            node = root
            while feature[node] >= 0:
                value = rows[i, feature[node]]
                if np.isnan(threshold[node]):
                    goes_left = (left_levels[node] >> int(value)) & 1 == 1
                else:
                    goes_left = value <= threshold[node]
                node = left[node] if goes_left else right[node]
            votes[i] += is_yes[node]
    return votes


class BookLinearModel:
    """R's linear model of the apartment prices, from its coefficients."""

    def __init__(self, path):
        terms = pd.read_csv(path)
        self.intercept = terms.coefficient[0]
        self.slopes = terms[1:][terms.level[1:].isna()].set_index("feature").coefficient
        self.districts = terms.dropna(subset="level").set_index("level").coefficient

    def __call__(self, rows):
        district = rows["district"].astype(object).map(self.districts).fillna(0)
        return self.intercept + rows[self.slopes.index] @ self.slopes + district


def mixed_table(n_rows=200, seed=0):
    """A number, a year, a category and a flag."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "year": rng.integers(1990, 2020, n_rows),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "is_new": rng.random(n_rows) < 0.4,
        }
    )


def mixed_formula(rows):
    """A function of `mixed_table`, in any library, with one interaction."""
    size, year, colour, is_new = (np.asarray(rows[n]) for n in ("size", "year", "colour", "is_new"))
    return size * np.where(colour == "red", 3, 1) + 0.1 * (year - 2000) + is_new
