"""The commands. Each imports pandas and the library only when run, so `--help` is quick."""

from functools import partial
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from paribus.cli.options import Inputs, with_shared_options
from paribus.cli.terminal import ExitCode, note, say, say_finding
from paribus.errors import InputError, check_share
from paribus.text import counted, signed

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 done, 1 weak spots found (with --fail-on-weak-spots), 2 unusable "
    "input, 3 a fault in paribus, 130 interrupted.",
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"paribus {installed_version('paribus')}")
        raise typer.Exit


@app.callback()
def _paribus(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Can I trust this prediction, and what would change it? Start with: paribus demo"""


@app.command(epilog="Example: paribus report model.json clients.csv --target default --row 12")
@with_shared_options
def report(
    inputs: Inputs,
    *,
    row: Annotated[
        int | None,
        Option(metavar="N", min=0, help="The row of DATA to explain; the first is 0."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", dir_okay=False, help="The page to write.")
    ] = Path("report.html"),
) -> None:
    """Write one HTML page on a prediction, or on the whole model.

    With --row, the page says how far that row's prediction can be trusted, what drove it and what
    would change it. Without, it shows the model's scores, what it relies on and where it is weak.
    The page works offline. It contains rows of DATA, so share it as you would share those.
    """
    from paribus.cli.loading.study import load_study
    from paribus.cli.writing import check_output

    check_output(output, (".html", ".htm"), inputs.paths)
    study = load_study(inputs)
    if row is not None and row >= len(study.rows):
        raise InputError(
            f"--row {row} is not in {inputs.data}, whose rows are 0 to {len(study.rows) - 1}."
        )
    explainer = study.explainer()
    note("Examining the model..." if row is None else f"Explaining row {row}...")
    explainer.report(None if row is None else study.rows.iloc[[row]]).save(output)
    say(f"Wrote {output}")


@app.command(
    epilog="Example: paribus check model.json clients.csv --target default -o verdicts.csv"
)
@with_shared_options
def check(
    inputs: Inputs,
    *,
    rows: Annotated[
        Path | None,
        Option(
            metavar="NEW",
            exists=True,
            dir_okay=False,
            help="A table of rows to judge in place of DATA's own. They need no outcomes.",
        ),
    ] = None,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            dir_okay=False,
            help="The .csv or .parquet file to write.",
        ),
    ] = Path("verdicts.csv"),
    fail_on_weak_spots: Annotated[
        bool,
        Option(
            "--fail-on-weak-spots",
            help="Also search DATA for regions where the model is biased or unusually noisy, "
            "and exit with 1 if there is one.",
        ),
    ] = False,
    confidence: Annotated[
        float, Option(metavar="SHARE", help="The confidence of verdicts and weak spots.")
    ] = 0.95,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="BIAS",
            help="The largest bias that a verdict counts as a fit, in the outcome's units.",
        ),
    ] = None,
) -> None:
    """Write a verdict for each row: does the model fit the rows like it?

    The table has one line per row and output, with the prediction, the verdict, its reason and
    the figures behind it. Rows are in the order of the file, and without --id-column are
    numbered from 0.
    """
    from paribus.cli.loading.study import load_study
    from paribus.cli.writing import check_output, in_file_order, write_table

    check_share("--confidence", confidence)
    check_output(output, (".csv", ".parquet"), [*inputs.paths, rows])
    study = load_study(inputs)
    new = None if rows is None else study.read_rows(rows)
    explainer = study.explainer()
    note(f"Judging {counted(len(study.rows if new is None else new), 'row')}...")
    judge = partial(explainer.local_fidelity, confidence=confidence, tolerance=tolerance)
    fidelity = judge(new)
    findings = {"Does the model fit the rows like each one?": fidelity.summary}
    tables = [(study.row_names(study.data if new is None else new), fidelity.table)]
    if new is None and len(waiting := study.rows_without_outcome):
        fidelity = judge(waiting)
        findings["And the rows like those without an outcome?"] = fidelity.summary
        tables.append((study.row_names(waiting), fidelity.table))
    write_table(in_file_order(tables), output)
    say(f"Wrote {output}")
    for question, answer in findings.items():
        say_finding(question, answer)
    if fail_on_weak_spots:
        spots = explainer.weak_spots(confidence=confidence)
        say_finding("Where is the model weak?", spots.summary)
        for spot in spots.table.itertuples():
            size = counted(spot.n_rows, "row")
            say(f"  - {spot.rule} ({size}; bias {signed(spot.bias)} for {spot.output})")
        if len(spots.table):
            raise typer.Exit(ExitCode.WEAK_SPOTS)


@app.command()
def demo(
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FOLDER", file_okay=False, help="The folder to write in."),
    ] = Path("paribus-demo"),
) -> None:
    """Explain one credit-card client's bad score.

    Fits a model to data that comes with paribus, prints the findings, and saves the charts and
    the client's report.
    """
    from paribus.cli.demo import run_demo

    run_demo(output)
