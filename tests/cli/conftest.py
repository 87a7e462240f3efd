from dataclasses import dataclass, replace
from types import SimpleNamespace

import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from paribus import datasets
from paribus.cli import main
from paribus.cli.loading.study import load_study
from paribus.cli.options import FileOptions, Inputs


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    """Run a command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return Finished(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def load(tmp_path):
    def load(model, data, target, classes=None, features=None, **options):
        inputs = Inputs(
            model=tmp_path / model,
            data=tmp_path / data,
            target=target,
            trust_pickle=True,
            classes=classes,
            features=features,
            file_options=FileOptions(**options),
        )
        study = load_study(inputs)

        def explainer(target_class=None, jobs=1):
            chosen = replace(inputs, target_class=target_class, jobs=jobs)
            return replace(study, inputs=chosen).explainer()

        return SimpleNamespace(**vars(study), data=study.data[study.features], explainer=explainer)

    return load


@pytest.fixture(scope="session")
def flats():
    table = datasets.apartments(600)
    return table.assign(lift=table["floor"].gt(4).map({True: "yes", False: "no"}))


@pytest.fixture(scope="session")
def linear(flats):
    """It misses the U shape of the true prices."""
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["district", "lift"]), remainder="passthrough"
    )
    return make_pipeline(encoder, LinearRegression()).fit(flats.drop(columns="price"), flats.price)


@pytest.fixture(scope="session")
def linear_file(linear, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "linear.skops"
    skops.io.dump(linear, path)
    return path
