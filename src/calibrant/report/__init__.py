"""Reports: one HTML file that works offline."""

from calibrant.report.audit import Audit
from calibrant.report.page import Section, write_page
from calibrant.report.predictions import read_audit
from calibrant.report.sections import write_report

__all__ = ["Audit", "Section", "read_audit", "write_page", "write_report"]
