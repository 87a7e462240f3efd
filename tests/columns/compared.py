"""The numbers of each method, on which a tied table and its untied twin must agree."""

METHODS = {
    "what_if": lambda ex, rows: ex.what_if(rows).table.prediction,
    "partial": lambda ex, rows: ex.partial_dependence().table.prediction,
    "accumulated": lambda ex, rows: ex.accumulated_dependence().table.prediction,
    "importance": lambda ex, rows: ex.permutation_importance(n_repeats=2).table.importance,
    "shapley": lambda ex, rows: ex.shapley(rows).table.contribution,
    "break_down": lambda ex, rows: ex.break_down(rows).table.contribution,
}
