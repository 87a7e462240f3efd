"""The arguments of `Explainer` as options, and the columns that ride along."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor

import paribus
from paribus import InputError
from paribus.cli.loading.study import load_study
from paribus.cli.options import FileOptions, Inputs

FEATURES = ["age", "code"]
COMMAND = ["model.pkl", "data.csv", "--target=claims", "--trust-pickle"]


@pytest.fixture
def policies():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "policy": [f"{i:04}" for i in range(400)],
            "customer": (2**60 + np.arange(400) // 4).astype(str),
            "age": rng.integers(18, 80, 400),
            "years": rng.integers(1, 9, 400) / 4,
            "code": rng.integers(-2, 2, 400),
            "weight": rng.integers(1, 4, 400),
        }
    )
    table["claims"] = rng.poisson(table.years * table.age / 20 * rng.gamma(2, 0.5, 100).repeat(4))
    table.to_csv("data.csv", index=False)
    joblib.dump(PoissonRegressor().fit(table[FEATURES], table.claims / table.years), "model.pkl")
    return table


def study_of(model="model.pkl", data="data.csv", **options):
    paths = {"model": Path(model), "data": Path(data)}
    return load_study(
        Inputs(**paths, target="claims", trust_pickle=True, file_options=FileOptions(), **options)
    )


def test_reading_keeps_every_digit_of_names(policies):
    study = study_of(id_column="policy", clusters="customer", exposure="years")
    assert study.features == FEATURES
    assert study.rows.to_dict("list") == policies.drop(columns="claims").to_dict("list")


@pytest.mark.filterwarnings("error")
def test_reading_is_not_stopped_by_any_extra_column(policies):
    odd = {"a": "1,234", "b": "01/02/24", "c": None, "d": "5%", "e": "2024-13-45", "f": "inf"}
    table = policies.assign(**odd, day="2024-01-31")
    pd.concat([table, table[["weight"]]], axis=1).to_csv("data.csv")
    rows = study_of().rows
    assert set(rows) == set(table) - {"claims", "weight"}
    assert list(rows.loc[0, ["a", "d", "day"]]) == ["1,234", "5%", pd.Timestamp(2024, 1, 31)]
    policies.assign(tags=[["a"]] * 400).to_parquet("data.parquet")
    assert set(study_of(data="data.parquet").rows) == set(policies) - {"claims"}


def test_reading_takes_no_named_column_for_a_feature_of_a_model_without_names(policies):
    joblib.dump(LinearRegression().fit(policies[FEATURES].to_numpy(), policies.claims), "model.pkl")
    roles = {"id_column": "policy", "clusters": "customer", "exposure": "years"}
    assert study_of(**roles, sample_weight="weight").features == FEATURES
    assert study_of(features="code,age").features == ["code", "age"]


def test_reading_gives_levels_the_type_of_their_column(policies):
    Path("c.toml").write_text('[code]\nunit = "€"\nlevels = {-2 = "none", 9 = "all"}', "utf-8")
    column = study_of(columns=Path("c.toml")).columns["code"]
    assert column == paribus.Column(unit="€", levels={-2: "none", 9: "all"})


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[age", "as TOML"),
        ("missing = -999", "under no column"),
        ("[age]\nlable = 'Age'", "'lable'. The fields are label"),
        ("[age]\nformula = 'a / b'", "only be given in Python"),
        ("[car.age]\nunit = 'years'", r'write \["car.age"\]'),
        ("[age]\nlabel = 3", r"in \[age\], .*label"),
    ],
)
def test_reading_names_a_fault_in_the_columns_file(policies, toml, cause):
    Path("c.toml").write_text(toml)
    with pytest.raises(InputError, match=f"c.toml.*{cause}"):
        study_of(columns=Path("c.toml"))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--predicts=quantile:90", "quantile:0.9"),
        ("--predicts=odds", "mean, probability"),
        ("--clusters=custmer", "Is it 'customer'?"),
        ("--features=age", "leave --features out"),
    ],
)
def test_reading_names_a_fault_in_an_option(run, policies, option, cause):
    finished = run("check", *COMMAND, option)
    assert finished.code == 2
    assert cause in finished.err


@pytest.mark.parametrize(
    "roles",
    [{"clusters": "customer"}, {"sample_weight": "weight"}, {"exposure": "years"}],
    ids=lambda roles: next(iter(roles)),
)
def test_named_columns_give_what_they_give_in_python(run, policies, roles):
    options = [f"--{name.replace('_', '-')}={column}" for name, column in roles.items()]
    assert run("check", *COMMAND, "--id-column=policy", *options).code == 0
    model = joblib.load("model.pkl")
    explainer = paribus.Explainer(model, policies, "claims", id_column="policy", **roles)
    expected = explainer.local_fidelity().table.select_dtypes(float)
    written = pd.read_csv("verdicts.csv", dtype={"row": str})
    assert written.row.tolist() == policies.policy.tolist()
    np.testing.assert_allclose(written[list(expected)], expected)


def test_new_rows_are_named_by_their_own_ids(run, policies):
    policies[:2].assign(policy=["B", "A"]).to_csv("new.csv")
    assert run("check", *COMMAND, "--id-column=policy", "--rows=new.csv").code == 0
    assert pd.read_csv("verdicts.csv").row.tolist() == ["B", "A"]


def test_a_quantile_is_judged_as_in_python(run, policies):
    assert run("check", *COMMAND, "--predicts=quantile:0.9").code == 0
    model, predicts = joblib.load("model.pkl"), paribus.Quantile(0.9)
    expected = paribus.Explainer(model, policies, "claims", predicts=predicts).local_fidelity()
    np.testing.assert_allclose(pd.read_csv("verdicts.csv").bias, expected.table.bias)


def test_the_cutoff_sets_the_decisions(policies):
    X, y = policies[FEATURES], policies.claims > 2
    model = LogisticRegression().fit(X, y)
    joblib.dump(model, "model.pkl")
    X.assign(claims=y).to_csv("data.csv")
    scores = study_of(cutoff=0.3).explainer().performance().table.set_index("scoring").score
    assert scores["accuracy"] == pytest.approx(((model.predict_proba(X)[:, 1] > 0.3) == y).mean())


@pytest.fixture
def coded(policies):
    table = policies.assign(age=policies.age.mask(policies.claims > 5, -999))
    model = xgboost.XGBRegressor(n_estimators=10, missing=-999).fit(table[FEATURES], table.claims)
    model.save_model("model.json")
    table.to_csv("data.csv")
    Path("c.toml").write_text("[age]\nmissing = -999")
    return model.predict(table[FEATURES])


def test_reading_gives_an_xgboost_file_its_code_for_missing_as_nan(coded):
    def predictions(study, rows):
        return study.model.predict(xgboost.DMatrix(rows[FEATURES]))

    with pytest.raises(InputError, match=r"'age' has -999 .*--columns"):
        study_of("model.json")
    Path("ordinary.toml").write_text("[age]\nmissing = []")
    study = study_of("model.json", columns=Path("ordinary.toml"))
    assert not np.allclose(predictions(study, study.rows), coded)
    study = study_of("model.json", columns=Path("c.toml"))
    for rows in (study.rows, study.read_rows(Path("data.csv"))):
        np.testing.assert_allclose(predictions(study, rows), coded)


def test_an_xgboost_file_predicts_as_it_did_with_its_code_for_missing(run, coded):
    assert run("check", "model.json", *COMMAND[1:], "--columns=c.toml").code == 0
    np.testing.assert_allclose(pd.read_csv("verdicts.csv").prediction, coded, rtol=1e-5)
