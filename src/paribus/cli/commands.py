"""The commands. Each imports pandas and the library only when run, so `--help` is quick."""

from dataclasses import replace
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from paribus.cli.options import Additions, Inputs, Page, with_shared_options
from paribus.cli.terminal import ExitCode, note, say, say_finding
from paribus.errors import InputError, check_share
from paribus.text import counted, signed

if TYPE_CHECKING:
    from paribus.live import Explorer

_PAGE_SUFFIXES = (".html", ".htm")

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 done, 1 what an option --fail-... asks about was found, 2 unusable "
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
    output: Page = Path("report.html"),
) -> None:
    """Write one HTML page on a prediction, or on the whole model.

    With --row, the page says how far that row's prediction can be trusted, what drove it and what
    would change it. Without, it shows the model's scores, what it relies on and where it is weak.
    The page works offline. With --row it contains rows of DATA, so share it as you would those.
    """
    from paribus.cli.loading.study import load_study
    from paribus.cli.writing import check_output

    check_output(output, _PAGE_SUFFIXES, inputs.paths)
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
    additions: Additions,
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
    from paribus.cli.verdicts import verdict_table
    from paribus.cli.writing import check_output, write_table

    check_share("--confidence", confidence)
    check_share("--coverage", additions.coverage)
    check_output(output, (".csv", ".parquet"), [*inputs.paths, rows])
    study = load_study(inputs)
    new = None if rows is None else study.read_rows(rows)
    explainer = study.explainer()
    note(f"Judging {counted(len(study.rows if new is None else new), 'row')}...")
    table, findings = verdict_table(
        study, explainer, new, additions, confidence=confidence, tolerance=tolerance
    )
    write_table(table, output)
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
            raise typer.Exit(ExitCode.GATE_FAILED)


@app.command(epilog="Example: paribus compare new.json old.json clients.csv --target default")
@with_shared_options
def compare(
    inputs: Inputs,
    *,
    other: Annotated[
        Path,
        Argument(
            metavar="OTHER", exists=True, dir_okay=False, help="The model to compare it with."
        ),
    ],
    output: Page = Path("compare.html"),
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Exit with 1 if MODEL is clearly worse than OTHER.")
    ] = False,
    fail_unless_better: Annotated[
        bool, Option("--fail-unless-better", help="Exit with 1 unless MODEL is clearly better.")
    ] = False,
    other_cutoff: Annotated[
        float | None, Option(metavar="NUMBER", help="In place of --cutoff, for OTHER.")
    ] = None,
    other_predicts: Annotated[
        str | None, Option(metavar="KIND", help="In place of --predicts, for OTHER.")
    ] = None,
    other_features: Annotated[
        str | None, Option(metavar="A,B,...", help="In place of --features, for OTHER.")
    ] = None,
) -> None:
    """Write one HTML page on whether MODEL is better than OTHER, and where.

    Both are scored on the rows of DATA, which neither should have been fitted on. The page works
    offline, and holds no row's values.
    """
    from paribus.cli.loading.study import load_study
    from paribus.cli.writing import check_output
    from paribus.report.compare import compare_report

    check_output(output, _PAGE_SUFFIXES, [*inputs.paths, other])
    their_inputs = replace(
        inputs,
        model=other,
        cutoff=inputs.cutoff if other_cutoff is None else other_cutoff,
        predicts=other_predicts or inputs.predicts,
        features=other_features or inputs.features,
    )
    ours, theirs = (load_study(each).explainer() for each in (inputs, their_inputs))
    note("Comparing the models...")
    comparison = ours.compare(theirs)
    page = compare_report(comparison, [ours._context, theirs._context])
    page.save(output)
    say(f"Wrote {output}")
    say_finding("Is it better?", page.summary)
    if (fail_if_worse and comparison.is_worse) or (fail_unless_better and not comparison.is_better):
        raise typer.Exit(ExitCode.GATE_FAILED)


@app.command(
    epilog="Example: paribus monitor model.json holdout.csv --target default --rows march.csv"
)
@with_shared_options
def monitor(
    inputs: Inputs,
    *,
    rows: Annotated[
        Path,
        Option(
            metavar="NEW",
            exists=True,
            dir_okay=False,
            help="The table of new rows. They need no outcomes.",
        ),
    ],
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="The column of NEW with periods or dates.")
    ] = None,
    output: Page = Path("monitor.html"),
    fail_on_shift: Annotated[
        bool, Option("--fail-on-shift", help="Exit with 1 if anything has shifted.")
    ] = False,
    min_psi: Annotated[
        float,
        Option(metavar="SIZE", min=0, help="The least population stability index that is a shift."),
    ] = 0.1,
) -> None:
    """Write one HTML page on what has shifted between DATA and new rows.

    It says which features moved, what that did to the predictions and decisions, and which scores
    to expect. The page works offline, and holds no row's values.
    """
    from paribus.cli.loading.study import load_study
    from paribus.cli.writing import check_output
    from paribus.report.monitor import monitor_report

    check_output(output, _PAGE_SUFFIXES, [*inputs.paths, rows])
    study = load_study(inputs)
    new, explainer = study.read_rows(rows, periods=by), study.explainer()
    note(f"Comparing {counted(len(new), 'new row')} with {inputs.data}...")
    monitoring = explainer.monitor(new, by=by, min_psi=min_psi)
    monitor_report(monitoring, explainer._context).save(output)
    say(f"Wrote {output}")
    say_finding("Has anything shifted?", monitoring.summary)
    if fail_on_shift and monitoring.has_shifted:
        raise typer.Exit(ExitCode.GATE_FAILED)


@app.command(epilog="Example: paribus explore model.json clients.csv --target default")
@with_shared_options
def explore(
    inputs: Inputs,
    *,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="The port. By default, any free one.")
    ] = 0,
    open_browser: Annotated[
        bool, Option("--browser/--no-browser", help="Whether to open the page in a browser.")
    ] = True,
) -> None:
    """Open a page on which to find any row, change its values and see what the model says.

    It is served to this machine only, until Ctrl-C.
    """
    from paribus.cli.loading.study import load_study

    _serve(load_study(inputs).explainer().explore(port=port, open_browser=open_browser))


def _serve(explorer: "Explorer") -> None:
    with explorer:
        say(explorer.url)
        note("The explorer is at that address. Press Ctrl-C to stop it.")
        explorer.wait()


@app.command()
def demo(
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FOLDER", file_okay=False, help="The folder to write in."),
    ] = Path("paribus-demo"),
    explores: Annotated[
        bool, Option("--explore", help="Open the explorer on the demo's model, and write nothing.")
    ] = False,
) -> None:
    """Explain one credit-card client's bad score.

    Fits a model to data that comes with paribus, prints the findings, and saves the charts and
    the client's report.
    """
    from paribus.cli.demo import explainer_to_explore, run_demo

    if explores:
        _serve(explainer_to_explore().explore())
    else:
        run_demo(output)
