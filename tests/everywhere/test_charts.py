"""What holds for the chart of every result."""

import json
from xml.etree import ElementTree

import altair
import numpy as np
import pytest
import vl_convert
from methods import METHODS
from support import NASTY, drawn, mixed_formula, mixed_table

import paribus

X = mixed_table()
Y = mixed_formula(X) + np.random.default_rng(1).normal(size=len(X)) + 3 * (X["size"] > 0.3)
EXPLAINER = paribus.Explainer(mixed_formula, X, Y, label="model")
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def words(chart):
    return [text.strip() for text in ElementTree.fromstring(drawn(chart)).itertext()]


def has_tooltips(view):
    if "mark" in view or "tooltip" in view.get("encoding", {}):
        return "tooltip" in view.get("encoding", {}) or "'text'" in str(view["mark"])
    children = [
        child for key in ("vconcat", "hconcat", "concat", "layer") for child in view.get(key, [])
    ]
    return all(map(has_tooltips, children or [view["spec"]]))


@every_method
def test_two_models_with_one_label_share_a_chart(method):
    other = paribus.Explainer(lambda rows: 1.1 * mixed_formula(rows), X, Y, label="model")
    row = X[:1]
    if method is METHODS["advise"]:
        method = lambda explainer, row: explainer.advise(row, ["size"], at_least=3)  # noqa: E731
    chart = method(EXPLAINER, row).plot(method(other, row))
    assert any("model (2)" in text for text in words(chart))
    assert has_tooltips(chart.spec())


@every_method
def test_results_that_cannot_be_compared_are_refused(method):
    result = method(EXPLAINER, X[:1])
    with pytest.raises(paribus.InputError, match="one kind"):
        result.plot(EXPLAINER)
    classifier = paribus.Explainer(
        lambda rows: 1 / (1 + np.exp(-mixed_formula(rows) / 9)), X, Y > 1
    )
    with pytest.raises(paribus.InputError, match="cannot share a chart"):
        result.plot(method(classifier, X[:1]))


@every_method
def test_users_text_stays_text(method):
    levels = dict(zip(["red", "green", "blue"], NASTY[1:], strict=True))
    data = X.assign(colour=X.colour.map(levels)).set_axis(NASTY, axis=1)
    explainer = paribus.Explainer(
        lambda rows: mixed_formula(rows.set_axis(X.columns, axis=1)),
        data,
        Y.rename(NASTY[2]),
        label=NASTY[0],
    )
    result = method(explainer, data[:1])
    assert words(result.plot())
    assert "<img src=x" not in result.plot().to_html()
    assert "<img src=x" not in result._repr_html_()


@pytest.mark.parametrize(
    "options",
    [
        {"x": "offset"},
        {"x": "quantile"},
        {"x": "quantile", "relative": True},
        {"color": "size"},
        {"color": "colour", "cutoff": 1},
    ],
    ids=str,
)
def test_what_if_charts_name_every_feature(options):
    shown = " ".join(words(EXPLAINER.what_if(X[:12], grid_resolution=5).plot(**options)))
    assert all(name in shown for name in X)


def test_a_chart_of_over_5000_points_saves_in_each_format(tmp_path):
    chart = EXPLAINER.what_if_2d(X[:1], ["size", "year"], grid={"year": range(1960, 2020)}).plot()
    assert isinstance(chart, altair.TopLevelMixin)
    for ending, start in {
        "png": b"\x89PNG",
        "svg": b"<svg",
        "pdf": b"%PDF",
        "html": b"<!DOC",
    }.items():
        chart.save(tmp_path / f"chart.{ending}")
        assert (tmp_path / f"chart.{ending}").read_bytes().startswith(start)
    with pytest.raises(paribus.InputError, match="'gif'"):
        chart.save(tmp_path / "chart.gif")


def test_charts_combine_with_one_another_and_with_altairs():
    one, other = (EXPLAINER.what_if(X[:1], name).plot() for name in ("size", "year"))
    own = altair.Chart(X[:5]).mark_point().encode(x=altair.X("size", title="my own"))
    for chart in (one | other | own, (one & other) & own, altair.hconcat(own, one, other)):
        svg = vl_convert.vegalite_to_svg(chart.to_dict())
        assert all(text in svg for text in (">size<", ">year<", ">my own<"))
    axis = one.configure_axis(grid=False).to_dict()["config"]["axis"]
    assert axis["grid"] is False and "labelColor" in axis


def test_a_notebook_gets_a_picture_and_loads_no_script():
    bundle = EXPLAINER.break_down(X[:1]).plot()._repr_mimebundle_()
    assert bundle.pop("image/png").startswith(b"\x89PNG")
    assert "<script" not in json.dumps(bundle)


def test_a_model_keeps_its_colour_when_another_joins_it():
    def colours(*labels):
        first, *rest = (
            paribus.Explainer(mixed_formula, X, label=label).what_if(X[:1]).oscillations()
            for label in labels
        )
        scale = first.plot(*rest).spec()["vconcat"][0]["encoding"]["color"]["scale"]
        return dict(zip(scale["domain"], scale["range"], strict=True))

    assert colours("forest", "linear") == colours("linear") | colours("forest")
