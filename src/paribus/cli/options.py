"""The arguments and options that the commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """What settles the things that a table file does not say about itself."""

    encoding: Annotated[
        str, Option(metavar="NAME", help="The encoding of a CSV file, such as cp1252.")
    ] = "utf-8"
    decimal: Annotated[
        DecimalMark | None,
        Option(help="The decimal mark, for numbers such as 1,234 that can be read in two ways."),
    ] = None
    date_format: Annotated[
        str | None,
        Option(
            metavar="FORMAT",
            help="How dates are written, if not year first: such as %d/%m/%Y, or serial for a "
            "spreadsheet's day numbers.",
        ),
    ] = None
    percent: Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]SCALE",
            help="Read 19.9% as 0.199 (fraction) or as 19.9 (points). Can be repeated.",
        ),
    ] = None
    unknown_outcome: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="What marks an outcome that is not known yet, besides an empty cell. Can be "
            "repeated.",
        ),
    ] = None
    sheet: Annotated[
        str | None,
        Option(
            metavar="NAME", help="The Excel sheet. By default, the one with the model's columns."
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """A model file, a table file, and how to make an `Explainer` of them."""

    model: Annotated[
        Path,
        Argument(
            metavar="MODEL",
            exists=True,
            dir_okay=False,
            help="A file saved by XGBoost, LightGBM, CatBoost or skops, an ONNX file or a pickle.",
        ),
    ]
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            exists=True,
            dir_okay=False,
            help="A CSV, Parquet or Excel table, best of rows that the model was not fitted on.",
        ),
    ]
    target: Annotated[
        str, Option(metavar="COLUMN", help="The column of DATA with the true outcomes.")
    ]
    trust_pickle: Annotated[
        bool,
        Option("--trust-pickle", help="Load MODEL even if that can run code, as a pickle can."),
    ] = False
    target_class: Annotated[
        str | None,
        Option(
            metavar="LABEL",
            help="The class to explain. By default the second of two, or each of many.",
        ),
    ] = None
    classes: Annotated[
        str | None,
        Option(
            metavar="A,B,...",
            help="The labels in DATA of the model's classes 0, 1, ..., if it has only numbers.",
        ),
    ] = None
    features: Annotated[
        str | None,
        Option(
            metavar="A,B,...",
            help="The model's features in order, if it was fitted without names. By default, "
            "every column that no other option names.",
        ),
    ] = None
    id_column: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that names the rows.")
    ] = None
    predicts: Annotated[
        str | None,
        Option(
            metavar="KIND",
            help="What the model's number is: mean, probability, logit, log, label, score or a "
            "quantile, such as quantile:0.9. By default, read from the model.",
        ),
    ] = None
    exposure: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Each row's exposure, such as years insured. The target is then a total, and the "
            "prediction a rate.",
        ),
    ] = None
    clusters: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Rows that share a value here are not independent."),
    ] = None
    cutoff: Annotated[
        float | None,
        Option(
            metavar="NUMBER",
            help="Where a probability or score turns into a decision. By default, the model's own "
            "threshold, or else 0.5.",
        ),
    ] = None
    sample_weight: Annotated[
        str | None, Option(metavar="COLUMN", help="The column with each row's weight.")
    ] = None
    columns: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="A TOML file with the columns' labels, units, levels, codes for missing, dummies "
            "and reasons.",
        ),
    ] = None
    file_options: FileOptions
    jobs: Annotated[
        int, Option(metavar="N", help="How many threads to use; -1 is one for each core.")
    ] = -1

    @property
    def paths(self) -> list[Path]:
        """The files that are read."""
        return [self.model, self.data, *([self.columns] if self.columns else [])]


class Side(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"


@dataclass(frozen=True, kw_only=True)
class Additions:
    """The columns that `check` can add to its verdicts."""

    reasons: Annotated[
        bool, Option("--reasons", help="Add what counts against each row: reason_1, reason_2, ...")
    ] = False
    n_reasons: Annotated[int, Option(metavar="N", min=1, help="The most reasons for a row.")] = 4
    exclude: Annotated[
        list[str] | None,
        Option(metavar="FEATURE", help="A feature never to give as a reason. Can be repeated."),
    ] = None
    adverse: Annotated[
        Side | None,
        Option(
            help="The unwanted side of the prediction. By default higher, unless the class has a "
            "name such as good or approved."
        ),
    ] = None
    intervals: Annotated[
        bool, Option("--intervals", help="Add an interval for each row's outcome: low and high.")
    ] = False
    coverage: Annotated[
        float, Option(metavar="SHARE", help="The share of outcomes that the intervals hold.")
    ] = 0.9


Page = Annotated[
    Path, Option("--output", "-o", metavar="FILE", dir_okay=False, help="The page to write.")
]


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option, and gather them for the call."""

    @functools.wraps(command)
    def flat(**values: object) -> None:
        _call(command, values)

    # Arguments are read, and options listed, in this order: the model, then what else is required.
    parameters = sorted(
        _parameters(command), key=lambda one: (one.default is not one.empty, one.name != "model")
    )
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {one.name: one.annotation for one in parameters}
    return flat


def _parameters(function: Callable[..., object]) -> Iterator[inspect.Parameter]:
    """The function's own parameters, and then the fields of its dataclasses."""
    own = inspect.signature(function).parameters.values()
    yield from (one.replace(kind=one.KEYWORD_ONLY) for one in own if not _is_group(one))
    for group in filter(_is_group, own):
        yield from _parameters(group.annotation)


def _call(function: Callable[..., object], values: dict[str, object]) -> object:
    arguments = {
        name: _call(one.annotation, values) if _is_group(one) else values[name]
        for name, one in inspect.signature(function).parameters.items()
    }
    return function(**arguments)


def _is_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)
