"""Draw every chart: `python scripts/gallery.py` writes docs/gallery.md and its pictures.

With `--stress FOLDER`, draw them there with long names, 40 features and 200 levels instead.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import paribus

DOCS = Path(__file__).parents[1] / "docs"
LONG = "as_recorded_in_the_municipal_land_register_"

CHARTS = {
    "Local fidelity": "linear.local_fidelity(row).plot()",
    "Verdicts for every row": "linear.local_fidelity().plot(trees.local_fidelity())",
    "Neighbors": "trees.neighbors(row).plot()",
    "Local stability": "trees.local_stability(row, [number, category]).plot()",
    "Weak spots": "linear.weak_spots().plot()",
    "Performance of a regression": "trees.performance().plot(linear.performance())",
    "Performance of a classifier": "classifier.performance().plot()",
    "Cut-offs": "classifier.performance().plot_cutoffs()",
    "Prediction intervals": "trees.predict_interval(rows[:12]).plot()",
    "Comparison": "trees.compare(linear).plot()",
    "Segments": "linear.segments(number).plot()",
    "Monotonicity": "trees.monotonicity({other: 'down'}).plot()",
    "Monitoring": "trees.monitor(rows.nlargest(1500, other)).plot()",
    "Importance": "trees.permutation_importance().plot(linear.permutation_importance())",
    "What-if": "trees.what_if(row).plot(linear.what_if(row))",
    "Exact steps": "trees.what_if(row, number, grid='exact').plot(x='offset', cutoff=goal)",
    "What-if on the quantile scale": "trees.what_if(row).plot(x='quantile', relative=True)",
    "What-if for many rows": "trees.what_if(rows[:30], [number, other]).plot(color=category)",
    "What-if for each class": "three_classes.what_if(row, [number, category]).plot()",
    "Oscillations": "trees.what_if(row).oscillations().plot()",
    "Two numbers": "trees.what_if_2d(row, [number, other]).plot()",
    "A number and a category": "trees.what_if_2d(row, [number, category]).plot()",
    "Partial dependence": "trees.partial_dependence().plot(profiles=True)",
    "Accumulated dependence": "trees.accumulated_dependence([number, category]).plot()",
    "Local dependence by group": "trees.local_dependence(number, by=other).plot()",
    "Interactions": "trees.interactions().plot()",
    "Break-down": "trees.break_down(row).plot(linear.break_down(row))",
    "Shapley values of one row": "trees.shapley(row).plot()",
    "Shapley values of many rows": "trees.shapley(rows[:200]).plot()",
    "Reasons": "classifier.reasons(rows[:200]).plot()",
    "Advice": "trees.advise(row, [number, other, category], at_least=goal).plot()",
}

INTRODUCTION = """# Gallery

`python scripts/gallery.py` draws these from the simulated [apartments](datasets.md). `trees` and
`linear` are explainers of two price models, and the linear one misses the U shape in construction
year. `number`, `other` and `category` are `construction_year`, `area` and `district`.
"""


def stressed(flats):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(len(flats), 35))).add_prefix("survey_answer_")
    streets = flats["district"].astype(str) + ", the long boulevard number "
    streets += rng.integers(34, size=len(flats)).astype(str)
    wide = flats.assign(
        district=streets.astype("category"), price=flats["price"] + 9 * noise.sum(axis=1)
    ).join(noise)
    return wide.add_prefix(LONG), LONG


def explainers(flats, prefix):
    x, y = flats.drop(columns=f"{prefix}price"), flats[f"{prefix}price"]
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=StandardScaler(),
    )
    bands = pd.qcut(y, 3, ["cheap", "middle", "dear"]).astype(str).rename("band")

    def explain(model, outcome, label):
        model.fit(x[:3000], outcome[:3000])
        words = paribus.datasets.columns(x.join(outcome))
        return paribus.Explainer(
            model, x[3000:], outcome[3000:], columns=words, label=prefix + label
        )

    rows = x[3000:]
    row = rows[rows[f"{prefix}construction_year"].between(1966, 1974)].iloc[0]
    trees = explain(HistGradientBoostingRegressor(random_state=0), y, "trees")
    return {
        "trees": trees,
        "linear": explain(make_pipeline(clone(encode), Ridge()), y, "linear"),
        "classifier": explain(
            make_pipeline(clone(encode), LogisticRegression()),
            (y > y.median()).rename("dear"),
            "logistic",
        ),
        "three_classes": explain(
            make_pipeline(clone(encode), LogisticRegression()), bands, "logistic"
        ),
        "row": row,
        "rows": rows,
        "goal": round(trees.predict(row)[0] + 400, -2),
        "number": f"{prefix}construction_year",
        "other": f"{prefix}area",
        "category": f"{prefix}district",
    }


def draw(folder, stress=False):
    """Write each chart to `folder`, and return the gallery page."""
    flats = paribus.datasets.apartments(6000)
    names = explainers(*(stressed(flats) if stress else (flats, "")))
    folder.mkdir(parents=True, exist_ok=True)
    parts = [INTRODUCTION]
    for title, code in CHARTS.items():
        file = title.lower().replace(" ", "-") + ".png"
        eval(code, names).save(folder / file, scale_factor=1)
        parts.append(f"## {title}\n\n`{code}`\n\n![{title}]({folder.name}/{file})\n")
    return "\n".join(parts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stress", type=Path, metavar="FOLDER")
    stress_folder = parser.parse_args().stress
    if stress_folder:
        draw(stress_folder, stress=True)
    else:
        (DOCS / "gallery.md").write_text(draw(DOCS / "gallery"), "utf-8")
