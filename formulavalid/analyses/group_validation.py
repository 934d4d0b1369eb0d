"""Each group's deciding test, in one table adjusted for their number."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulavalid.analyses.results import Results
from formulavalid.inference.multiplicity import adjusted, method_name
from formulavalid.inference.resampling import Settings
from formulavalid.inference.validation import Validation
from formulavalid.reporting import formats
from formulavalid.terms.testing import test_names

_MOST_NAMED = 8
_BY_CHANCE = " Among so many groups, this shape may be due to chance."
_TEST_COLUMNS = ["pvalue", "pvalue_adjusted", "supported", "conclusion", "n_resamples", "note"]


class Tested(NamedTuple):
    """One group's validation, its rows of the table, and the caption of each estimate there."""

    validation: Validation
    rows: list[dict[str, object]]
    captions: dict[str, str]


def validate_group(tests: Sequence[str] | None, job: tuple[Results, Settings]) -> Tested:
    results, settings = job
    terms = {fitted.term.label: fitted for fitted in results._terms}
    deciding = test_names((fitted.term for fitted in terms.values()), deciding=True)
    validation = results._validate([*deciding, *(tests or [])], settings)
    rows = []
    captions: dict[str, str] = {}
    for test in (own for own in validation if own.deciding):
        row: dict[str, object] = {"term": test.term, "nobs": results.nobs}
        for caption, estimates in terms[test.term].headline(settings.alpha).items():
            row |= estimates
            captions |= dict.fromkeys(estimates, caption)
        notes = [*results.warnings, test.note if math.isnan(test.pvalue) else ""]
        doubtful = test.pvalue >= 0 and (test.conclusion == "inconclusive" or test.influential)
        notes += [test.finding] if doubtful else []
        notes += terms[test.term].caveats(settings.alpha)
        row |= {
            "pvalue": test.pvalue,
            "n_resamples": test.n_resamples,
            "conclusion": test.conclusion,
        }
        rows.append(row | {"note": " ".join(filter(None, notes))})
    return Tested(validation, rows or [{"nobs": results.nobs}], captions)


def group_name(key: Hashable) -> str:
    return ", ".join(map(formats.label, key)) if isinstance(key, tuple) else formats.label(key)


def group_verdict(validation: GroupValidation) -> list[str]:
    table, paragraphs = validation.table, []
    for term, own in table[table["pvalue"].notna()].groupby("term", sort=False):
        found = [group_name(key) for key in own.index[own["supported"]]]
        names = formats.series(
            found[:_MOST_NAMED]
            + ([f"{len(found) - _MOST_NAMED:,} more"] if len(found) > _MOST_NAMED else [])
        )
        undecided = int(np.sum(own["conclusion"] == "inconclusive"))
        rest = f" The evidence is inconclusive in {undecided:,}; the table says why." * bool(
            undecided
        )
        if 0 < len(found) + undecided < len(own):
            rest += " In the others it is not rejected, which does not prove it."
        paragraphs.append(
            f"After the {method_name(validation.method)} adjustment, the simpler shape is "
            f"rejected in favour of {term} in "
            f"{len(found):,} of "
            f"{formats.plural(len(own), 'group')}{(f': {names}' if found else '')}.{rest}"
        )
    if untested := table.index[table["pvalue"].isna()].nunique():
        paragraphs.append(
            f"{formats.plural(untested, 'group')} could not be fitted or tested; the table "
            "says why."
        )
    return paragraphs


@dataclass(frozen=True, eq=False)
class GroupValidation:
    """Each group's deciding test, adjusted for the number of groups.

    Index it by group for that group's own `Validation`, whose p-values are not adjusted.

    Attributes
    ----------
    table : DataFrame
        A row per group and tested term: its main estimates, `pvalue`, `pvalue_adjusted`,
        `supported`, `conclusion`, and in `note` why a group failed or is inconclusive, and
        the caveats of its own fit.
    seed : int
        Pass it as `rng` to get the same p-values again.
    """

    table: pd.DataFrame
    validations: dict[Hashable, Validation]
    seed: int
    alpha: float
    method: str
    captions: dict[str, str]

    def __getitem__(self, key: Hashable) -> Validation:
        return self.validations[key]

    @property
    def verdict(self) -> str:
        """In which groups the data support the shape."""
        return "\n\n".join(group_verdict(self))

    def __repr__(self) -> str:
        return f"{self.verdict}\n\n{self.table}"


def assemble(
    groups: Mapping[Hashable, Tested | str], by: list[str], settings: Settings, method: str
) -> GroupValidation:
    """`groups` holds the reason for each one that could not be fitted."""
    tested = {key: own for key, own in groups.items() if isinstance(own, Tested)}
    keys, rows = [], []
    for key, own in groups.items():
        for row in own.rows if isinstance(own, Tested) else [{"note": own}]:
            keys.append(key)
            rows.append(row)
    index = pd.MultiIndex.from_tuples(keys, names=by) if len(by) > 1 else pd.Index(keys, name=by[0])
    captions = {name: caption for own in tested.values() for name, caption in own.captions.items()}
    table = pd.DataFrame(rows, index).reindex(columns=["term", "nobs", *captions, *_TEST_COLUMNS])
    table["pvalue_adjusted"] = adjusted(table["pvalue"].to_numpy(float), method, settings.alpha)
    undecided = table["conclusion"].isna() | (table["conclusion"] == "inconclusive")
    table["supported"] = (table["pvalue_adjusted"] <= settings.alpha) & ~undecided
    table["conclusion"] = np.select(
        [undecided, table["supported"]], ["inconclusive", "supported"], "not supported"
    )
    table[["nobs", "n_resamples"]] = table[["nobs", "n_resamples"]].fillna(0).astype(int)
    texts = table[["term", "note"]]
    table[["term", "note"]] = texts.astype(object).where(texts.notna(), "")
    lost = (table["pvalue"] <= settings.alpha) & (table["conclusion"] == "not supported")
    table["note"] = table["note"].mask(lost, (table["note"] + _BY_CHANCE).str.strip())
    validations = {key: own.validation for key, own in tested.items()}
    return GroupValidation(table, validations, settings.seed, settings.alpha, method, captions)
