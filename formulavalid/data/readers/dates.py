"""Dates as people write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import dateutil.parser

from formulavalid.errors import FormulaValidError

_TIME = r"(?:[ T]+\d{1,2}:\d\d\S*(?: ?[AaPp][Mm]| UTC)?)?"
_NUMERIC_DATE = re.compile(rf"(\d{{1,2}})([-/.]) ?(\d{{1,2}})\2 ?(?:\d{{4}}|\d\d){_TIME}")
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d{{4}}-(?:0[1-9]|1[0-2])"
    rf"|\d\d?(?:st|nd|rd|th)?[-/ .]*{_MONTH}[-/ ,]*(?:\d{{4}}|\d\d)"
    rf"|(?:[A-Z][a-z]+,? )?{_MONTH}[- ](?:\d\d?(?:st|nd|rd|th)?,? )?\d{{4}}){_TIME}"
)


def _is_season(text: str) -> bool:
    """Such as 2003-04."""
    return bool(re.fullmatch(r"\d{4}-\d\d", text)) and int(text[2:4]) + 1 == int(text[5:])


def _day_comes_first(numeric: list[re.Match[str]], name: str, dayfirst: bool | None) -> bool:
    by_day, by_month = (next((m[0] for m in numeric if int(m[i]) > 12), None) for i in (1, 3))
    if (by_day and (by_month or dayfirst is False)) or (by_month and dayfirst):
        raise FormulaValidError(
            f"The dates in {name!r} do not all have day and month in one order: see "
            f"{by_month if dayfirst else by_day!r}."
        )
    if dayfirst is not None or by_day or by_month:
        return bool(dayfirst or by_day)
    # Wherever dates are written with dots, the day comes first.
    doubtful = next((m[0] for m in numeric if m[2] != "." and int(m[1]) != int(m[3])), None)
    if doubtful:
        raise FormulaValidError(
            f"{name!r} is ambiguous: in {doubtful!r}, the day may come first or second. Say "
            "which with dayfirst=True or False (--dayfirst or --monthfirst)."
        )
    return True


def _parse(text: str, name: str, dayfirst: bool) -> datetime:
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    try:
        date: datetime = dateutil.parser.parse(text, default=datetime(1, 1, 1), dayfirst=dayfirst)
    except ValueError, OverflowError:
        raise FormulaValidError(f"{name!r} has {text!r}, which is not a valid date.") from None
    if str(date.year) not in text and date.year > datetime.now().year + 1:
        raise FormulaValidError(
            f"{name!r} is ambiguous: the century of {text!r} is unclear. Save the years with "
            "four digits."
        )
    return date


def as_dates(texts: list[str], name: str, dayfirst: bool | None) -> list[datetime] | None:
    """A column's texts as dates in UTC, or None if one of them is not a date."""
    numeric = {}
    for text in texts:
        if match := _NUMERIC_DATE.fullmatch(text):
            numeric[text] = match
        elif not _PLAIN_DATE.fullmatch(text):
            return None
    if all(map(_is_season, texts)):
        return None
    dayfirst = _day_comes_first(list(numeric.values()), name, dayfirst)
    dates = (_parse(text, name, dayfirst and text in numeric) for text in texts)
    return [date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date for date in dates]
