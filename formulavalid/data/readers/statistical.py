"""SPSS, Stata and SAS files: pyreadstat reads the codes, and the labels are applied here."""

import io
import re
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
lazy import pyreadstat

from formulavalid.data.readers.header import column_names
from formulavalid.data.readers.sheet import ReadOptions
from formulavalid.errors import warn

_STATA_PERIOD = re.compile(r"%-?t([wmqh])")
_MONTHS_IN = {"m": 1, "q": 3, "h": 6}


def _period_starts(counts: pd.Series, unit: str) -> pd.Series:
    """Stata counts weeks (52 to every year), months, quarters and half-years from 1960."""
    whole = counts.fillna(0).to_numpy(np.int64)
    years, weeks = np.divmod(whole, 52)
    months, days = (12 * years, 7 * weeks) if unit == "w" else (_MONTHS_IN[unit] * whole, 0 * whole)
    dates = (np.datetime64("1960-01") + months).astype("datetime64[D]") + days
    return pd.Series(dates.astype("datetime64[us]"), counts.index).where(counts.notna())


def _warn_of_codes(name: str, labelled: Mapping[float, str], measured: list[float]) -> None:
    """A labelled value far from all the others is usually a code for no answer."""
    apart = [code for code in labelled if not min(measured) - 1 <= code <= max(measured) + 1]
    if apart:
        codes = ", ".join(f"{code:g} ({labelled[code]!r})" for code in apart)
        warn(
            f"{name!r} is read as numbers, among them the labelled code {codes}. If that means "
            "missing, name it in na_values (--na)."
        )


def _labelled(
    codes: pd.Series, name: str, labels: Mapping[float, str], options: ReadOptions
) -> pd.Series:
    """A factor in the order of the codes if every value has a label, and otherwise the codes."""
    codes = codes.mask(codes.isin([c for c, text in labels.items() if text in options.na_values]))
    used = sorted(codes.dropna().unique())
    named = {code: labels[code].strip() for code in used if labels.get(code, "").strip()}
    if len(named) < len(used):
        if codes.dtype.kind in "iuf" and options.needs(name):
            _warn_of_codes(name, named, [code for code in used if code not in named])
        return codes
    repeats = Counter(named.values())
    texts = [
        t if repeats[t] == 1 else f"{t} ({str(c).removesuffix('.0')})" for c, t in named.items()
    ]
    # Of the codes 0 and 1, the event is 1 whatever its label says; an ordered factor keeps that.
    factor = pd.Categorical(codes, used, ordered=used == [0, 1])
    return pd.Series(factor.rename_categories(texts), codes.index)


def read_statistical(reader: str, content: bytes, options: ReadOptions) -> pd.DataFrame:
    """`reader` names one of pyreadstat's functions."""
    # A transport file does not say what its letters are, and SAS writes them in Latin-1.
    encoding = options.encoding or ("latin1" if reader == "read_xport" else None)
    given = {"encoding": encoding} if encoding and reader != "read_por" else {}
    frame, meta = getattr(pyreadstat, reader)(io.BytesIO(content), **given)
    columns = {}
    for name, own in zip(column_names(frame, options.wanted), frame, strict=True):
        column = frame[own].mask(frame[own].isin(["", *options.missing_codes]))
        stored = pd.api.types.infer_dtype(column)
        if stored in ("date", "datetime", "datetime64"):
            column = column.astype("datetime64[us]")
        elif stored in ("integer", "floating", "empty"):
            column = pd.to_numeric(column)
        if period := _STATA_PERIOD.match(meta.original_variable_types.get(own) or ""):
            column = _period_starts(column, period[1])
        elif labels := meta.variable_value_labels.get(own):
            column = _labelled(column, name, labels, options)
        columns[own] = column
    return pd.DataFrame(columns)
