"""What each command does."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
lazy import joblib

from formulavalid.analyses.comparison import compare
from formulavalid.analyses.groups import fit_groups
from formulavalid.analyses.model import fit
from formulavalid.analyses.shapes import shapes
from formulavalid.cli.demo import demo_report
from formulavalid.data.formula.dataset import COLUMN_OPTIONS
from formulavalid.data.formula.names import mentioned
from formulavalid.data.formula.source import Source
from formulavalid.data.formula.subset import selected_rows
from formulavalid.data.readers.header import fold
from formulavalid.data.readers.sheet import ReadOptions
from formulavalid.data.readers.table import read_columns
from formulavalid.errors import FormulaValidError
from formulavalid.inference.resampling import Settings
from formulavalid.numerics.compiled import one_analysis
from formulavalid.reporting.document import Report
from formulavalid.reporting.files import check_destination
from formulavalid.screening.indicators import indicators


def _select(data: pd.DataFrame, query: str) -> pd.DataFrame:
    selected = data[selected_rows(Source(data), query, "--query")]
    selected.attrs["source"] = f"the {len(selected):,} of {len(data):,} rows where {query}."
    return selected


def _read(arguments: Namespace, *formulas: str) -> pd.DataFrame:
    given = vars(arguments)
    names = [
        name
        for text in (*formulas, arguments.query or "", arguments.subset or "")
        for name in mentioned(text)
    ]
    names += [*filter(None, map(given.get, COLUMN_OPTIONS)), *(given.get("by") or [])]
    options = ReadOptions(
        wanted=names,
        every_column=arguments.command == "indicators",
        sep=arguments.sep,
        decimal=arguments.decimal,
        dayfirst=arguments.dayfirst,
        encoding=arguments.encoding,
        sheet=arguments.sheet,
        na_values=arguments.na,
        labels=given.get("by") or [],
        summary_rows=arguments.summary_rows,
    )
    data = read_columns(arguments.file, options)
    spelled = {fold(name): name for name in data}
    for name in names:  # The formula and the query may spell one column differently.
        if name not in data and fold(name) in spelled:
            data[name] = data[spelled[fold(name)]]
    if isinstance(data.index, pd.RangeIndex):
        data.index += 1  # People count rows from 1.
    is_survey = arguments.sampling_weights or (
        arguments.strata and arguments.command != "indicators"
    )
    if arguments.query and is_survey:
        raise FormulaValidError(
            "--query would cut the survey's design, and so misstate its errors. Use --subset."
        )
    return _select(data, arguments.query) if arguments.query else data


@contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(address, timeout=10)
    except ImportError:
        raise FormulaValidError(
            "--scheduler needs Dask: install the 'dask' extra, formulavalid[dask]."
        ) from None
    except (OSError, ValueError) as error:
        raise FormulaValidError(f"No Dask scheduler answers at {address!r} ({error}).") from None
    with client, joblib.parallel_config(backend="dask"):
        yield


def _model_options(arguments: Namespace) -> dict[str, Any]:
    names = ("subset", "family", "cov_type", "scale", "missing", "reml", "positive", "alpha")
    return {name: getattr(arguments, name) for name in (*COLUMN_OPTIONS, *names)}


def _test_options(arguments: Namespace) -> dict[str, Any]:
    settings = Settings.checked(
        arguments.resamples, arguments.alpha, arguments.seed, arguments.jobs
    )
    return {
        **({"tests": arguments.tests} if "tests" in arguments else {}),
        "n_resamples": settings.n_resamples,
        "alpha": settings.alpha,
        "rng": settings.seed,
        "n_jobs": settings.n_jobs,
    }


def _fit(arguments: Namespace, look: dict[str, Any]) -> Report:
    tests, data = _test_options(arguments), _read(arguments, arguments.formula)
    with _cluster(arguments.scheduler):
        if not arguments.by:
            return fit(arguments.formula, data, **_model_options(arguments)).summary(
                **tests, **look
            )
        groups = fit_groups(
            arguments.formula, data, arguments.by, arguments.jobs, **_model_options(arguments)
        )
        if not groups:
            raise FormulaValidError(
                f"No group could be fitted. {next(iter(groups.failures.values()))}"
            )
        return groups.summary(**tests, method=arguments.method, **look)


def _compare(arguments: Namespace, look: dict[str, Any]) -> Report:
    options = _model_options(arguments) | _test_options(arguments)
    formulas = (arguments.simple, arguments.complex)
    data = _read(arguments, *formulas)
    with _cluster(arguments.scheduler):
        return compare(*formulas, data, **options).summary(**look)


def _shapes(arguments: Namespace, look: dict[str, Any]) -> Report:
    options = _model_options(arguments) | _test_options(arguments)
    data = _read(arguments, arguments.formula)
    with _cluster(arguments.scheduler):
        return shapes(arguments.formula, data, arguments.x, **options).summary(**look)


def _indicators(arguments: Namespace, look: dict[str, Any]) -> Report:
    data = _read(arguments, arguments.formula)
    rows = ("sampling_weights", "strata", "cluster", "freq_weights", "subset")
    options = {name: getattr(arguments, name) for name in rows}
    return indicators(
        arguments.formula, data, arguments.positive, arguments.alpha, arguments.method, **options
    ).summary(**look)


def _demo(arguments: Namespace, look: dict[str, Any]) -> Report:
    return demo_report(arguments.seed, **look)


def run(arguments: Namespace) -> tuple[str, str | None]:
    """The text report, and the file that was saved."""
    output = arguments.output or ("report.html" if arguments.command == "demo" else None)
    if output:
        source = getattr(arguments, "file", "-")
        check_destination(Path(output).expanduser(), ["/dev/stdin" if source == "-" else source])
    commands = {
        "fit": _fit,
        "shapes": _shapes,
        "compare": _compare,
        "indicators": _indicators,
        "demo": _demo,
    }
    look = {"title": arguments.title, "template_dir": arguments.templates}
    with one_analysis():
        report = commands[arguments.command](arguments, look)
        if output:
            report.save(output, arguments.dpi)
    return report.as_text(), output
