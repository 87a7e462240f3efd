"""Results as one page that works offline and prints well."""

from paribus.report.model import model_report
from paribus.report.page import Report
from paribus.report.row import row_report

__all__ = ["Report", "model_report", "row_report"]
