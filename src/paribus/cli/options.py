"""The arguments and options that `report` and `check` share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class DecimalMark(StrEnum):
    POINT = "."
    COMMA = ","


Model = Annotated[
    Path,
    Argument(
        metavar="MODEL",
        exists=True,
        dir_okay=False,
        help="A file saved by XGBoost, LightGBM, CatBoost or skops, or a pickle.",
    ),
]
Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        exists=True,
        dir_okay=False,
        help="A CSV, Parquet or Excel table, best of rows that the model was not fitted on.",
    ),
]
Target = Annotated[str, Option(metavar="COLUMN", help="The column of DATA with the true outcomes.")]
TrustPickle = Annotated[
    bool,
    Option("--trust-pickle", help="Load MODEL even if that can run code, as a pickle can."),
]
TargetClass = Annotated[
    str | None,
    Option(
        metavar="LABEL", help="The class to explain. By default the second of two, or each of many."
    ),
]
Classes = Annotated[
    str | None,
    Option(
        metavar="A,B,...",
        help="The labels in DATA of the model's classes 0, 1, ..., if it has only numbers.",
    ),
]
Features = Annotated[
    str | None,
    Option(
        metavar="A,B,...",
        help="The model's features in order, if it was fitted without names. By default, every "
        "column but the target.",
    ),
]
Encoding = Annotated[
    str, Option(metavar="NAME", help="The encoding of a CSV file, such as cp1252.")
]
Decimal = Annotated[
    DecimalMark | None,
    Option(help="The decimal mark, for numbers such as 1,234 that can be read in two ways."),
]
DateFormat = Annotated[
    str | None,
    Option(metavar="FORMAT", help="How dates are written, if not year first: such as %d/%m/%Y."),
]
Sheet = Annotated[
    str | None,
    Option(metavar="NAME", help="The Excel sheet. By default, the one with the model's columns."),
]
Jobs = Annotated[int, Option(metavar="N", help="How many threads to use; -1 is one for each core.")]
