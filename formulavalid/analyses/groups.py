"""One formula fitted to each of many groups."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulavalid.analyses.group_validation import GroupValidation, validate_group
from formulavalid.analyses.model import Model, Options, read_request
from formulavalid.analyses.results import Results
from formulavalid.data.formula.columns import clean
from formulavalid.data.formula.dataset import Dataset
from formulavalid.data.formula.source import Source
from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.inference.multiplicity import adjusted, method_name
from formulavalid.inference.resampling import Settings
from formulavalid.inference.running import TESTS, selected
from formulavalid.numerics.scheduling import check_jobs, run_jobs, seed_from, stream_key

if TYPE_CHECKING:
    from formulavalid.reporting.document import Report


def _fit_group(options: Options, data: Dataset) -> Results | str:
    try:
        model = Model(data, options)
        return model.solve(model.problem)
    except FormulaValidError as error:
        return str(error)


class GroupResults(Mapping[Any, Results]):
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
        fits: dict[Any, Results | str],
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.formula, self.by, self.seed, self.attrs = data.text, by, seed, data.attrs
        self.total, self.unassigned = data.total, data.total - len(data.index)
        self._fits, self._n_jobs = fits, n_jobs
        self.failures = {key: fit for key, fit in fits.items() if isinstance(fit, str)}

    def __getitem__(self, key: Any) -> Results:
        if key not in self._fits:
            raise KeyError(f"There is no group {key!r}. {suggestion(str(key), self._fits)}")
        fit = self._fits[key]
        if isinstance(fit, str):
            raise FormulaValidError(f"Group {key!r} could not be fitted. {fit}")
        return fit

    def __contains__(self, key: object) -> bool:
        return key in self._fits and key not in self.failures

    def __iter__(self) -> Iterator[Any]:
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
        rng: Any = None,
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
                ),
            )
            for key, fit in self.items()
        ]
        extra = None if tests is None else selected(tests, [test.name for test in TESTS])
        done = dict(
            zip(
                self,
                run_jobs(partial(validate_group, extra), jobs, settings.n_jobs, "groups"),
                strict=True,
            )
        )
        pairs = [
            (key, row)
            for key in self._fits
            for row in (done[key][1] if key in done else [{"note": self.failures[key]}])
        ]
        keys = [key for key, _ in pairs]
        index = (
            pd.MultiIndex.from_tuples(keys, names=self.by)
            if len(self.by) > 1
            else pd.Index(keys, name=self.by[0])
        )
        table = pd.DataFrame([row for _, row in pairs], index)
        last = ["pvalue", "pvalue_adjusted", "supported", "n_resamples", "note"]
        table = table.reindex(
            columns=[*dict.fromkeys(["term", "nobs", *(c for c in table if c not in last)]), *last]
        )
        table["pvalue_adjusted"] = adjusted(table["pvalue"].to_numpy(float), method, settings.alpha)
        table["supported"] = table["pvalue_adjusted"] <= settings.alpha
        table[["nobs", "n_resamples"]] = table[["nobs", "n_resamples"]].fillna(0).astype(int)
        table[["term", "note"]] = (
            table[["term", "note"]].astype(object).where(table[["term", "note"]].notna(), "")
        )
        validations = {key: found[0] for key, found in done.items()}
        return GroupValidation(table, validations, settings.seed, settings.alpha, method)

    def summary(
        self,
        *args: Any,
        title: str | None = None,
        template_dir: str | os.PathLike[str] | None = None,
        **options: Any,
    ) -> "Report":
        """A report with the table and a small figure per group. It takes `validate`'s arguments."""
        from formulavalid.analyses.group_report import group_analysis

        return group_analysis(self, self.validate(*args, **options)).to_report(title, template_dir)

    def __repr__(self) -> str:
        return (
            f"<{self.formula} in {len(self):,} groups ({len(self.failures):,} failed). See .table.>"
        )


def fit_groups(
    formula: str,
    data: Any,
    by: str | Sequence[str],
    n_jobs: int | None = None,
    rng: Any = None,
    **options: Any,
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
    **options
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
    dataset, settings = read_request(formula, source, options)
    labels = pd.DataFrame({name: clean(source.column(name), name).labels() for name in names})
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
    jobs = [replace(dataset.take(rows), total=len(rows)) for rows in members.values()]
    # Small fits are mostly Python, which threads would only slow down.
    prefer = "threads" if len(labels) > 20_000 * len(jobs) else None
    fits = run_jobs(partial(_fit_group, settings), jobs, check_jobs(n_jobs), "groups", prefer)
    assigned = replace(dataset, index=dataset.index[np.concatenate(list(members.values()))])
    return GroupResults(
        assigned, list(labels), dict(zip(members, fits, strict=True)), seed_from(rng), n_jobs
    )
