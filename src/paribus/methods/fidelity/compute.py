"""From the arguments to the result. The verdicts themselves are `evaluation.verdicts`."""

from paribus.context import Context
from paribus.data.table import Table
from paribus.engines.interface import Job
from paribus.evaluation.estimates import Estimates
from paribus.evaluation.evaluation import Evaluation
from paribus.evaluation.level import Level
from paribus.evaluation.verdicts import VerdictOptions, judge_rows
from paribus.methods.fidelity.result import Details, LocalFidelity
from paribus.methods.fidelity.text import Wording
from paribus.neighbors.metrics import Metric, metric_name
from paribus.neighbors.nearest import metric_engine, sampled_rows
from paribus.result import About


def local_fidelity(
    context: Context,
    rows: Table | None,
    *,
    n_neighbors: int | str = "auto",
    metric: Metric = "auto",
    confidence: float = 0.95,
    tolerance: float | None = None,
) -> LocalFidelity:
    options = VerdictOptions(
        n_neighbors=n_neighbors, metric=metric, confidence=confidence, tolerance=tolerance
    )
    judged, novelties, judge = judge_rows(context, rows, options)
    evaluation, table, about = Evaluation.of(context), rows or context.data, About.of(context)
    metric = "weighted_gower" if metric == "auto" else metric
    wording = Wording(
        about=about,
        rows=table.bare(),
        metric=metric_name(metric),
        leading=[neighborhood.features for neighborhood in judge.neighborhoods],
        level=Level.of(evaluation),
        n_data=len(context.data),
        caveats=evaluation.caveats,
        claims_a_level=evaluation.claims_a_level,
        novelties=novelties,
        has_estimates=Estimates.of(context).is_helpful,
        is_counted=evaluation.has_probabilities and not evaluation.is_weighted,
    )
    # The engine that did the most: the one behind the model's weights, if they were needed.
    own_engine = context.engine(Job(len(table)), table.schema).choice
    return LocalFidelity(
        about=about,
        engine=metric_engine(context, metric) if metric == "weighted_gower" else own_engine,
        confidence=float(confidence),
        n_sampled=len(sampled_rows(context)),
        _rows=table.bare(),
        _findings=judged.findings,
        _wording=wording,
        _sizes=judge.sizes,
        _shows_book_test=options.is_the_books,
        _by_size=judge.by_size(judged.positions[0]) if len(table) == 1 else None,
        _details=Details.of(context, table, judged) if judge.n_kept else None,
    )
