import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import paribus
from paribus.data.reading import read_rows
from paribus.engines.interface import Change, Job
from paribus.engines.pipeline import PipelineEngine, pipeline_engine
from paribus.engines.preparation import read_column_map
from paribus.models.lineage import NotColumnwiseError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the steps' own, on odd values

NUMBERS, WORDS = ["gappy", "whole", "plain"], ["colour", "size"]


def mixed_table(rng, n_rows=150):
    colours = ["red", "green", "blue", "grey", "pink", None]
    table = pd.DataFrame(
        {
            "gappy": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            "colour": pd.Series(
                rng.choice(colours, n_rows, p=[0.3, 0.3, 0.2, 0.03, 0.03, 0.14]), dtype=object
            ),
            "whole": rng.integers(0, 5, n_rows),
            "spare": rng.normal(size=n_rows),
            "size": pd.Categorical(rng.choice(["s", "l"], n_rows)),
            "plain": rng.normal(size=n_rows),
        }
    )
    signal = table.plain + table.whole * (table["size"] == "s") + (table.colour == "red")
    return table, signal.to_numpy() + rng.normal(size=n_rows)


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_pipeline(rng, is_dense, columns=lambda names: names):
    numbers = make_pipeline(
        SimpleImputer(add_indicator=pick(rng, True, False)),
        pick(
            rng,
            "passthrough",
            pre.StandardScaler(copy=pick(rng, True, False)),
            pre.MinMaxScaler(clip=True),
            pre.RobustScaler(),
            pre.PowerTransformer(),
            pre.QuantileTransformer(n_quantiles=20),
            pre.Binarizer(),
            pre.SplineTransformer(n_knots=3, include_bias=pick(rng, True, False)),
            pre.KBinsDiscretizer(3, encode=pick(rng, "ordinal", "onehot-dense"), strategy="kmeans"),
        ),
    )
    one_hot = pre.OneHotEncoder(
        handle_unknown=pick(rng, "ignore", "infrequent_if_exist"),
        drop=pick(rng, None, "first", "if_binary"),
        min_frequency=pick(rng, None, 12),
        sparse_output=not is_dense,
    )
    ordinal = pre.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )
    prepare = ColumnTransformer(
        [
            ("words", pick(rng, one_hot, one_hot, ordinal, pre.TargetEncoder()), columns(WORDS)),
            ("none", pre.StandardScaler(), []),
            ("numbers", numbers, columns(NUMBERS)),
            ("gaps", pick(rng, "drop", MissingIndicator()), columns(["gappy"])),
        ],
        remainder=pick(rng, "drop", "passthrough", pre.StandardScaler()),
        transformer_weights=pick(rng, None, {"numbers": 0.5}),
        sparse_threshold=0 if is_dense else 1,
    )
    both = make_union(pre.MaxAbsScaler(), SelectKBest(k=2))
    after = pick(rng, "passthrough", pre.MaxAbsScaler(), VarianceThreshold(0.05), both)
    final = pick(
        rng,
        LogisticRegression(),
        Ridge(),
        SVR(),
        MLPClassifier((5,), max_iter=5, random_state=0),
        DecisionTreeRegressor(max_depth=4, random_state=0),
    )
    nested = make_pipeline(make_pipeline(prepare), make_pipeline(after, final))
    return pick(rng, make_pipeline(prepare, after, final), nested)


def engines(model, data, rows=None, **options):
    """The pipeline engine, the generic engine, and the coded rows."""
    context = paribus.Explainer(model, data, engine="generic", **options)._context
    table = context.data if rows is None else read_rows(context.data.schema, rows)
    columns = read_column_map(context.model, context.data)
    engine = pipeline_engine(context.model, context.data, context.runner, columns)
    return replace(engine, schema=table.schema), context.engine(Job(1), table.schema), table.values


def random_changes(rng, rows):
    drawn = rows[rng.integers(len(rows), size=(len(rows), 3))]
    singles = [Change.of(j, drawn[:, :, j]) for j in range(rows.shape[1])]
    return [*singles, Change((1, 0), drawn[:1][:, :, [1, 0]]), Change((0, 2), drawn[:, :, [0, 2]])]


@pytest.fixture
def no_fallback(monkeypatch):
    """Fail if a block is handed back to the whole pipeline, which would prove nothing."""
    lookup = PipelineEngine._lookup

    def insisting(self, values):
        return lookup(self, values) or pytest.fail("the pipeline engine gave up on a block")

    monkeypatch.setattr(PipelineEngine, "_lookup", insisting)


def assert_same_answers(ours, generic, rows, changes, tolerance=1e-9):
    np.testing.assert_allclose(ours.predict(rows), generic.predict(rows), atol=tolerance)
    for found, wanted in zip(ours.vary(rows, changes), generic.vary(rows, changes), strict=True):
        np.testing.assert_allclose(found, wanted, atol=tolerance)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("form", ["dense", "sparse", "set_output", "polars", "numpy"])
def test_random_pipelines_give_the_generic_answer(form, seed, no_fallback):
    rng = np.random.default_rng([seed, len(form), ord(form[1])])
    table, signal = mixed_table(rng)
    rows = table[:30].assign(colour=["unseen", *table.colour[1:30]]).astype({"colour": object})
    rows.loc[table.colour[:30].isna(), "colour"] = None
    if form == "numpy":
        pipeline = random_pipeline(rng, True, lambda n: table.columns.get_indexer(n).tolist())
        table, rows = table.to_numpy(), rows.to_numpy()
    else:
        pipeline = random_pipeline(rng, is_dense=form != "sparse")
    if form == "polars":
        table, rows = pl.from_pandas(table), pl.from_pandas(rows)
    if form in ("set_output", "polars") and (form == "set_output" or seed % 2):
        pipeline.set_output(transform="polars" if form == "polars" else "pandas")
        for step in pipeline.named_steps.values():
            if isinstance(step, FeatureUnion):  # scikit-learn 1.7 cannot join its parts in Polars
                step.set_output(transform="pandas")
    pipeline.fit(table, np.digitize(signal, pick(rng, [1.0], [0.5, 2.0])))
    ours, generic, values = engines(pipeline, table, rows)
    assert_same_answers(ours, generic, values, random_changes(rng, values))


def one_hot_and_scale(final, **options):
    prepare = make_column_transformer(
        (pre.OneHotEncoder(**options), WORDS), (pre.StandardScaler(), ["whole", "plain"])
    )
    return make_pipeline(prepare, final)


@pytest.fixture(scope="module")
def problem():
    return mixed_table(np.random.default_rng(0))


def test_each_feature_owns_the_columns_named_after_it(problem):
    table, signal = problem
    pipeline = one_hot_and_scale(Ridge(), drop="first", min_frequency=12).fit(table, signal)
    reordered = table[table.columns[::-1]].drop(columns="spare").assign(extra=1.0)
    owners = engines(pipeline, reordered)[0].columns.owners
    names = [name.split("__")[1].split("_")[0] for name in pipeline[0].get_feature_names_out()]
    assert reordered.columns[owners].tolist() == names


def test_searches_and_nested_pipelines_are_seen_through(problem, no_fallback):
    table, signal = problem
    inner = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2)
    search = GridSearchCV(one_hot_and_scale(inner, handle_unknown="ignore"), {}, cv=2)
    search.fit(table, signal > 1)
    ours, generic, rows = engines(search, table, target_class=False)
    assert ours.columns.final.fitted is search.best_estimator_[-1].best_estimator_
    ours, generic = replace(ours, scale="logit"), replace(generic, scale="logit")
    assert_same_answers(ours, generic, rows, random_changes(np.random.default_rng(0), rows))


def test_a_float32_pipeline_agrees_to_its_own_precision(no_fallback):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(100, 4)).astype(np.float32)
    table[:, 3] = np.nan  # an imputer drops such a column
    pipeline = make_pipeline(SimpleImputer(), pre.StandardScaler(), LinearRegression())
    ours, generic, rows = engines(pipeline.fit(table, table[:, :3].sum(axis=1)), table)
    assert_same_answers(ours, generic, rows, random_changes(rng, rows), tolerance=1e-5)


def test_equal_rows_tie_exactly_however_they_came_about(problem):
    table, signal = problem
    ours, _, rows = engines(one_hot_and_scale(Ridge()).fit(table, signal), table)
    (changed,) = ours.vary(rows, [Change(tuple(range(6)), rows[None, :5])])
    assert (changed == ours.predict(rows[:5])).all()


@pytest.mark.parametrize("final", [Ridge(), SVR()])
@pytest.mark.parametrize("bad", [{"colour": "unseen"}, {"plain": np.nan}, {"plain": np.inf}])
def test_what_the_pipeline_refuses_is_refused(problem, final, bad):
    table, signal = problem
    pipeline = one_hot_and_scale(final).fit(table, signal)
    ours, _, rows = engines(pipeline, table, table[:2].assign(**bad))
    with pytest.raises(paribus.InputError, match="The model raised ValueError"):
        ours.vary(rows, [Change.of(2, np.array([1.0]))])


class Centering(pre.StandardScaler):
    def transform(self, table):
        return super().transform(table - table.mean(axis=1, keepdims=True))


@pytest.mark.parametrize(
    "step",
    [
        PCA(),
        pre.Normalizer(),
        KNNImputer(),
        pre.PolynomialFeatures(),
        pre.FunctionTransformer(np.fliplr),
        Centering(),
    ],
    ids=lambda step: type(step).__name__,
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_step_that_is_not_understood_is_named_and_falls_back(step, is_nested):
    table = np.random.default_rng(0).normal(size=(60, 3))
    first = make_column_transformer((step, [0, 1]), remainder="passthrough") if is_nested else step
    pipeline = make_pipeline(first, Ridge()).fit(table, table[:, 0])
    with pytest.raises(NotColumnwiseError, match=type(step).__name__):
        engines(pipeline, table)


def test_a_predict_function_is_never_bypassed(problem):
    table, signal = problem
    pipeline = one_hot_and_scale(Ridge()).fit(table, signal)
    with pytest.raises(NotColumnwiseError, match="predict_function"):
        engines(pipeline, table, predict_function=lambda model, rows: model.predict(rows) + 1)


def test_categories_that_reach_the_final_estimator_are_declined(problem):
    import lightgbm

    table, signal = problem
    prepare = make_column_transformer(("passthrough", ["size", "plain"]))
    pipeline = make_pipeline(prepare, lightgbm.LGBMRegressor(n_estimators=2, verbose=-1))
    with pytest.raises(NotColumnwiseError, match="not plain numbers"):
        engines(pipeline.set_output(transform="pandas").fit(table, signal), table)


def test_a_final_estimator_that_was_tampered_with_fails_the_check(problem):
    table, signal = problem
    pipeline = one_hot_and_scale(Ridge()).fit(table, signal)
    predict = pipeline[-1].predict
    pipeline[-1].predict = lambda prepared: predict(prepared) ** 2
    with pytest.raises(NotColumnwiseError, match="otherwise"):
        engines(pipeline, table)


@pytest.mark.parametrize("final", [Ridge(), DecisionTreeRegressor(max_depth=5)])
def test_five_thousand_levels_stay_sparse(final, no_fallback):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=5000), "id": [f"c{i}" for i in range(5000)]})
    table["z"] = rng.normal(size=5000)
    prepare = make_column_transformer((pre.OneHotEncoder(), ["id"]), remainder="passthrough")
    pipeline = make_pipeline(prepare, final).fit(table, table.x + rng.normal(size=5000))
    tracemalloc.start()
    ours, generic, rows = engines(pipeline, table)
    assert_same_answers(ours, generic, rows, random_changes(rng, rows))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the dense table alone would be 200 MB


def test_values_just_prepared_are_not_prepared_again(problem, monkeypatch):
    table, signal = problem
    pipeline = one_hot_and_scale(SVR()).fit(table, signal)
    ours, generic, rows = engines(pipeline, table)
    expected = generic.predict(rows[::-3])
    ours.predict(rows)
    monkeypatch.setattr(pipeline[0], "transform", None)
    np.testing.assert_allclose(ours.predict(rows[::-3]), expected, atol=1e-12)


def test_a_loop_over_rows_soon_stops_calling_the_steps(problem, monkeypatch):
    table, signal = problem
    pipeline = one_hot_and_scale(SVR()).fit(table, signal)
    ours, generic, rows = engines(pipeline, table.assign(whole=table.whole * 10))
    changes = [Change.of(2, np.array([7.0, 33.0]))]
    (expected,) = generic.vary(rows[10:], changes)
    for row in range(10):
        ours.predict(rows[[row]])
    monkeypatch.setattr(pipeline[0], "transform", None)
    np.testing.assert_allclose(ours.vary(rows[10:], changes)[0], expected, atol=1e-12)


def test_two_categories_that_data_lacks_are_not_taken_for_each_other(problem):
    table, signal = problem
    pipeline = one_hot_and_scale(Ridge()).fit(table, signal)
    ours, _, _ = engines(pipeline, table[table.colour.isin(["red", "green"])])
    for colour in ("blue", "grey"):
        row = table[:1].assign(colour=colour)
        coded = read_rows(ours.schema, row)
        found = replace(ours, schema=coded.schema).predict(coded.values)
        np.testing.assert_allclose(found[:, 0], pipeline.predict(row))


def test_the_engine_can_be_sent_to_another_process(problem):
    table, signal = problem
    ours, _, rows = engines(one_hot_and_scale(Ridge()).fit(table, signal), table)
    assert (pickle.loads(pickle.dumps(ours)).predict(rows) == ours.predict(rows)).all()
