"""The text formats of a calendar month."""

from datetime import date


def format_month(day: date) -> str:
    """Return the month of `day` in the form "January 2027"."""
    return f"{day:%B %Y}"


def format_short_month(day: date) -> str:
    """Return the month of `day` in the form "Jan 2027"."""
    return f"{day:%b %Y}"


def format_iso_month(day: date) -> str:
    """Return the month of `day` in the form "2027-01", as in URLs and JSON."""
    return f"{day:%Y-%m}"
