"""One formula fitted to each of many groups."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from formulavalid.analyses.group_report import group_analysis
from formulavalid.analyses.group_validation import GroupValidation, assemble, validate_group
from formulavalid.analyses.model import publish, solve
from formulavalid.analyses.request import FitOptions, Options, read_request, specify
from formulavalid.analyses.results import Results
from formulavalid.data.formula.columns import clean
from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.source import Data, Source
from formulavalid.data.formula.subset import selected_rows
from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.inference.multiplicity import method_name
from formulavalid.inference.resampling import Settings
from formulavalid.inference.running import selected
from formulavalid.numerics.scheduling import Seed, check_jobs, run_jobs, seed_from, stream_key
from formulavalid.reporting import formats
from formulavalid.reporting.document import Report
from formulavalid.terms.testing import test_names

_ROWS_TO_SHARE_FITS, _ROWS_TO_SHARE_TESTS = 20_000, 100


def _sharing(rows: float, fewest: int) -> str | None:
    """Small groups are mostly Python, which threads would only slow down."""
    return "threads" if rows > fewest else None


def _fit_group(options: Options, data: Dataset) -> Results | str:
    try:
        return publish(solve(specify(data, options)))
    except FormulaValidError as error:
        return str(error)


class GroupResults(Mapping[Hashable, Results]):
    """The fits of `fit_groups`, as a mapping from each fitted group to its `Results`.

    Attributes
    ----------
    failures : dict
        The reason for each group that could not be fitted.
    seed : int
        The seed behind `table`, and `validate`'s default.
    """

    def __init__(
        self,
        data: Dataset,
        by: list[str],
        fits: dict[Hashable, Results | str],
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.formula, self.by, self.seed, self._attrs = data.text, by, seed, data.attrs
        self._total = data.total
        self._unassigned = data.total - sum(data.dropped.values()) - len(data.index)
        self._fits, self._n_jobs = fits, n_jobs
        self.failures = {key: fit for key, fit in fits.items() if isinstance(fit, str)}

    def __getitem__(self, key: Hashable) -> Results:
        if key not in self._fits:
            raise KeyError(f"There is no group {key!r}. {suggestion(str(key), self._fits)}")
        fit = self._fits[key]
        if isinstance(fit, str):
            raise FormulaValidError(f"Group {key!r} could not be fitted. {fit}")
        return fit

    def __contains__(self, key: object) -> bool:
        return key in self._fits and key not in self.failures

    def __iter__(self) -> Iterator[Hashable]:
        return (key for key in self._fits if key not in self.failures)

    def __len__(self) -> int:
        return len(self._fits) - len(self.failures)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table of `validate` with its defaults."""
        return self.validate().table

    def validate(
        self,
        tests: Sequence[str] | None = None,
        n_resamples: int | None = None,
        alpha: float = 0.05,
        rng: Seed = None,
        n_jobs: int | None = None,
        method: str = "holm",
    ) -> GroupValidation:
        """Run each group's deciding tests.

        Parameters
        ----------
        tests : list of str, optional
            Further tests to run in each group.
        n_resamples, alpha, rng, n_jobs
            As for `Results.validate`. The default number of resamples rises with the number of
            groups, so that an adjusted p-value can still reach alpha.
        method : str
            Any method of statsmodels' `multipletests`.

        Returns
        -------
        GroupValidation
        """
        settings = Settings.checked(
            n_resamples, alpha, self.seed if rng is None else rng, n_jobs or self._n_jobs
        )
        method_name(method)  # A wrong method is refused before the long run.
        strict = replace(settings, alpha=2.5 * settings.alpha / max(len(self), 3))
        jobs = [
            (
                fit,
                replace(
                    settings,
                    seed=stream_key(settings.seed, str(key)),
                    n_resamples=strict.resamples(fit.nobs),
                    stops_early=n_resamples is None,
                ),
            )
            for key, fit in self.items()
        ]
        extra = None if tests is None else selected(tests, test_names())
        prefer = _sharing(max((fit.nobs for fit in self.values()), default=0), _ROWS_TO_SHARE_TESTS)
        done = run_jobs(partial(validate_group, extra), jobs, settings.n_jobs, "groups", prefer)
        outcomes = self.failures | dict(zip(self, done, strict=True))
        return assemble({key: outcomes[key] for key in self._fits}, self.by, settings, method)

    def summary(
        self,
        *args: Any,
        title: str | None = None,
        template_dir: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> Report:
        """A report with the table and a small figure per group. It takes `validate`'s arguments."""
        used, by = sum(len(fit.resid) for fit in self.values()), formats.series(self.by)
        rows = f"{used:,} of {self._total:,} rows used, in {formats.plural(len(self), 'group')}"
        rows += f"; {self._unassigned:,} lack a value of {by}." if self._unassigned else "."
        terms = {key: fit._terms for key, fit in self.items()}
        found = group_analysis(
            self.formula, by, terms, self.validate(*args, **options), rows, self._attrs
        )
        return found.to_report(title, template_dir)

    def __repr__(self) -> str:
        return (
            f"<{self.formula} in {len(self):,} groups ({len(self.failures):,} failed). See .table.>"
        )


def fit_groups(
    formula: str,
    data: Data,
    by: str | Sequence[str],
    n_jobs: int | None = None,
    rng: Seed = None,
    *,
    alpha: float = 0.05,
    **options: Unpack[FitOptions],
) -> GroupResults:
    """Fit a formula once per group. A group that fails is reported, and the rest go on.

    Parameters
    ----------
    formula : str
        As for `fit`.
    data : DataFrame or dict
        The table.
    by : str or list of str
        The columns that define the groups.
    n_jobs : int, optional
        The number of threads, or of workers under `joblib.parallel_config`.
    rng : int or numpy.random.Generator, optional
        The seed for `table`. Each group draws its own numbers from it.
    alpha, **options
        As for `fit`.

    Returns
    -------
    GroupResults
    """
    source, names = Source(data), [by] if isinstance(by, str) else by
    if (
        not isinstance(names, list | tuple)
        or not names
        or not all(isinstance(name, str) for name in names)
    ):
        raise FormulaValidError("by must be a column name, or a list of them.")
    dataset, settings = read_request(formula, source, {**options, "alpha": alpha})
    labels = pd.DataFrame({name: clean(source.column(name), name).labels() for name in names})
    if (subset := options.get("subset")) is not None:
        labels = labels[selected_rows(source, subset)]
    members = labels.groupby(
        list(labels) if len(labels.columns) > 1 else names[0], observed=True
    ).indices
    members = (
        {key: rows for key, rows in members.items() if not labels.iloc[rows[0]].isna().any()}
        if labels.isna().any(axis=None)
        else members
    )
    if not members:
        raise FormulaValidError(
            f"No row has a value of {' and '.join(names)}, so there are no groups."
        )
    jobs = [replace(dataset.take(rows), total=len(rows), dropped={}) for rows in members.values()]
    prefer = _sharing(len(labels) / len(jobs), _ROWS_TO_SHARE_FITS)
    fits = run_jobs(partial(_fit_group, settings), jobs, check_jobs(n_jobs), "groups", prefer)
    assigned = replace(dataset, index=dataset.index[np.concatenate(list(members.values()))])
    return GroupResults(
        assigned, list(labels), dict(zip(members, fits, strict=True)), seed_from(rng), n_jobs
    )
