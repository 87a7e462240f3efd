"""The labels, units and reasons of the shipped tables' columns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from paribus.errors import InputError

if TYPE_CHECKING:
    from paribus.data.column import Column

_MONTHS = {
    "sep": "September", "aug": "August", "jul": "July", "jun": "June", "may": "May", "apr": "April"
}  # fmt: skip
_NOT_LATE = {-2: "no balance", -1: "paid in full"}
_LABELS = {
    "marital_status": "marital status",
    "checking_account": "checking account",
    "credit_history": "credit history",
    "purpose": "purpose of the loan",
    "employed_for": "time in the job",
    "installment_share": "installment as a share of income",
    "other_debtors": "others who answer for the loan",
    "resident_for": "time at the address",
    "other_installments": "other installment plans",
    "credits_at_bank": "number of loans at this bank",
    "foreign_worker": "foreign worker",
    "construction_year": "year of construction",
    "rooms": "number of rooms",
}
_FIELDS: dict[str, dict[str, Any]] = {
    **{name: {"label": label} for name, label in _LABELS.items()},
    "credit_limit": {"label": "credit limit", "unit": "NT$"},
    "age": {"unit": "years"},
    "duration_months": {"label": "term of the loan", "unit": "months"},
    "amount": {"label": "amount of the loan", "unit": "DM"},
    "area": {"unit": "m²"},
    "price": {"label": "price per m²"},
    **{
        f"{prefix}_{key}": {"label": label.format(month), **fields}
        for prefix, label, fields in (
            (
                "months_late",
                "months late in {}",
                {"levels": _NOT_LATE, "reason": "Payment history"},
            ),
            ("bill", "{} bill", {"unit": "NT$", "reason": "Size of recent bills"}),
            ("paid", "amount paid in {}", {"unit": "NT$", "reason": "Size of recent payments"}),
        )
        for key, month in _MONTHS.items()
    },
}


def columns(table: Any) -> dict[str, Column]:
    """Word the columns of one of these tables, for the `columns` of an `Explainer`.

    Parameters
    ----------
    table : table
        One of the shipped tables, or a part of one, in pandas or Polars.

    Returns
    -------
    dict
        A `Column` for each of its columns whose own name is not plain enough.

    Examples
    --------
    >>> from paribus import datasets
    >>> columns(datasets.german_credit())["amount"].unit
    'DM'
    """
    from paribus.data.column import Column

    if not hasattr(table, "columns"):
        raise InputError(f"table is a {type(table).__name__}. Pass one of the shipped tables.")
    return {name: Column(**_FIELDS[name]) for name in map(str, table.columns) if name in _FIELDS}
