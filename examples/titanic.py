"""Henry, a 47-year-old first-class passenger on the Titanic: can his prediction be trusted?

This follows the chapter on local diagnostics in Explanatory Model Analysis, by Przemyslaw Biecek
and Tomasz Burzykowski. It takes the `titanic_imputed` table of the DALEX package, as a CSV file:

    python examples/titanic.py titanic_imputed.csv

The forest is fitted here by scikit-learn, so its figures are near the book's, not equal to them.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import paribus

HENRY = {
    "class": "1st",
    "gender": "male",
    "age": 47,
    "sibsp": 0,
    "parch": 0,
    "fare": 25,
    "embarked": "Cherbourg",
}

parser = argparse.ArgumentParser(description="Explain Henry's chance of surviving the Titanic.")
parser.add_argument("csv", type=Path, help=f"a table with {', '.join(HENRY)} and survived")
parser.add_argument("--output", "-o", type=Path, default=Path("paribus-titanic"), help="a folder")
arguments = parser.parse_args()
try:
    passengers = pd.read_csv(arguments.csv, usecols=[*HENRY, "survived"])
except (OSError, ValueError) as error:
    parser.error(f"cannot read {arguments.csv}: {error}")

X, y = passengers[list(HENRY)], passengers["survived"]
forest = make_pipeline(
    make_column_transformer(
        (OneHotEncoder(), ["class", "gender", "embarked"]), remainder="passthrough"
    ),
    RandomForestClassifier(n_estimators=200, min_samples_leaf=5, random_state=0),
).fit(X, y)

# As in the book, the model is examined on the rows that it was fitted to, which flatters it.
# With cv=5, the residuals would come from refitted forests that have not seen the row.
explainer = paribus.Explainer(forest, X, y, label="Random forest")
results = {
    "fidelity": explainer.local_fidelity(HENRY, n_neighbors=100, metric="gower"),
    "stability_age": explainer.local_stability(HENRY, "age", metric="gower"),
    "stability_class": explainer.local_stability(HENRY, "class", metric="gower"),
    "what_if": explainer.what_if(HENRY),
    "importance": explainer.permutation_importance(),
}

print(f"Henry's chance of survival: {explainer.predict(HENRY)[0]:.3f}")
arguments.output.mkdir(parents=True, exist_ok=True)
for name, result in results.items():
    print(f"\n{result.summary}")
    result.plot().save(arguments.output / f"{name}.png")
print(f"\nThe charts are in {arguments.output}.")
