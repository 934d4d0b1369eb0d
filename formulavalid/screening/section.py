"""The report of binary indicators."""

from functools import partial

import pandas as pd

from formulavalid.dependence.description import design_method
from formulavalid.errors import listing
from formulavalid.inference.multiplicity import method_name
from formulavalid.reporting import formats
from formulavalid.reporting.analysis import analysis
from formulavalid.reporting.blocks import Element, Figure, Format, Note, Table, Verdict, each
from formulavalid.reporting.document import Analysis
from formulavalid.reporting.references import Method, Reference
from formulavalid.screening.figure import MOST_ROWS, draw_forest, with_value
from formulavalid.screening.record import Screening

_MOST_LISTED, _MOST_NAMED = 100, 5


def _interval(row: pd.Series, name: str, digits: int = 3) -> str:
    if pd.isna(row[name]):
        return formats.ABSENT
    estimate, lower, upper = (
        formats.number(row[name + end], digits) for end in ("", "_lower", "_upper")
    )
    return f"{estimate} ({lower} to {upper})"


def _j(value: float) -> str:
    return formats.ABSENT if pd.isna(value) else "> 0.9999" if value > 0.9999 else f"{value:.4f}"


def _names(index: pd.Index) -> str:
    rest = [f"{len(index) - _MOST_NAMED:,} more"] if len(index) > _MOST_NAMED else []
    return formats.series([*map(str, index[:_MOST_NAMED]), *rest])


def _for_predicting_value(row: pd.Series) -> pd.Series:
    """The odds ratio of the value that points to the outcome, which may be the absent one."""
    ratios = row[["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]].astype(float)
    if row["predicts"] == row["positive"]:
        return ratios
    return (1 / ratios.iloc[[0, 2, 1]]).set_axis(ratios.index)


def verdict(results: Screening) -> list[str]:
    table = results.table[results.table["pvalue"].notna()]
    event = f"{results.outcome} = {results.positive}"
    if table.empty:
        return [f"No indicator varies enough to be tested against {event}."]
    supported, best = table.index[table["supported"]], table.iloc[0]
    evidence = (
        f"odds ratio {_interval(_for_predicting_value(best), 'odds_ratio')}, adjusted "
        f"{formats.p_equals(best['pvalue_adjusted'])}, J "
        f"{'= ' if best['J'] <= 0.9999 else ''}{_j(best['J'])}"
    )
    if len(supported):
        paragraphs = [
            f"The data support {len(supported):,} of "
            f"{formats.plural(len(table), 'indicator')} of {event}: "
            f"{_names(supported)}. The evidence is strongest for {best.name}, whose value "
            f"{best['predicts']} points to it: {evidence}."
        ]
    else:
        paragraphs = [
            f"The data support no indicator of {event}, which does not show that they are "
            "unrelated. "
            f"The nearest is {best.name}, at its value {best['predicts']}: {evidence}."
        ]
    paragraphs[0] = " ".join([paragraphs[0], *_caveats(results)])
    # Two unrelated variables agree in more than half the rows when both are lopsided.
    lean = (2 * table["prevalence"] - 1) * (2 * table["outcome_prevalence"] - 1)
    spurious = table.index[
        (table["J"] > 0.95) & ~table["supported"] & (lean.abs() * table["nobs"] ** 0.5 > 1.5)
    ]
    if len(spurious) and results.confounder:
        paragraphs.append(f"J is high for {_names(spurious)}, but it ignores {results.confounder}.")
    elif len(spurious):
        paragraphs.append(
            f"J is high for {_names(spurious)} only because both variables have a common value and "
            "a rarer one. J compares with a fair coin, and two such variables agree more often by "
            "chance."
        )
    return paragraphs


def _test(results: Screening) -> str:
    if results.confounder:
        return f"Mantel and Haenszel's test within levels of {results.confounder}"
    return "Fisher's exact test" if results.survey is None else "Rao and Scott's (1984) test"


def _caveats(results: Screening) -> list[str]:
    said = []
    if results.confounder:
        said.append(
            f"Odds ratios are adjusted for {results.confounder}; the other measures are not."
        )
    if "cutpoint" in results.table:
        said.append(
            "A cut-point's p-value and intervals allow for the search for it, but its estimates "
            "flatter it."
        )
    return said


def _methods(results: Screening) -> list[Method]:
    text = (
        f"Each binary indicator was compared with {results.outcome} by the J score of Dronov and "
        f"Fomenko (2017) and by {_test(results)}, with the {method_name(results.method)} "
        "adjustment for multiplicity."
    )
    if "cutpoint" in results.table:
        text += (
            " Each cut-point had the largest χ² among those that left a tenth of the rows on "
            "either side, or as near to that as ties allowed."
        )
    text = " ".join([text, *_caveats(results)])
    if results.survey is None:
        exact = "proportions" if results.confounder else "odds ratios and proportions"
        text += (
            f" Intervals were exact for {exact}, "
            "and score intervals for risk and likelihood ratios."
        )
        return [Method(text, (Reference.DRONOV,))]
    text += " J counts the sample's rows, and every other measure was weighted."
    return [Method(text, (Reference.DRONOV, Reference.RAO)), design_method(results.survey)]


def _tables(results: Screening) -> list[Element]:
    table, level = results.table.head(_MOST_LISTED), formats.percent(1 - results.alpha)

    def from_logs(column: str) -> Format:
        return lambda values: [formats.log_pvalue(value) for value in table[column]]

    def interval(name: str, digits: int) -> Format:
        return lambda values: [_interval(row, name, digits) for _, row in table.iterrows()]

    def intervals(names: dict[str, str], digits: int = 3) -> dict[str, Format]:
        return {name: interval(name, digits) for name in names}

    kind = "exact" if results.survey is None else "design-based"
    notes = [
        f"p is {_test(results)}, two-sided, and the adjustment is "
        f"{method_name(results.method)}. It decides; J does not.",
        "A cut-point's p allows for the search instead." * ("cutpoint" in table),
    ]
    notes += [f"{name}: {note}" for name, note in table["note"].items() if note]
    notes += (
        [f"The first {_MOST_LISTED} of {len(results.table):,} are shown."]
        if len(results.table) > _MOST_LISTED
        else []
    )
    notes += (
        [f"Passed over as not two-valued: {listing(results.skipped, 10)}."]
        if results.skipped
        else []
    )
    tests = {
        "nobs": "rows",
        "missing": "missing",
        "predicts": "points to it",
        "pvalue": "p",
        "pvalue_adjusted": "adjusted p",
        "supported": "supported",
    }
    with_values = [with_value(name, value) for name, value in table["positive"].items()]
    rows: dict[str, Format] = {"indicator": lambda values: with_values}
    names = dict.fromkeys(
        ("positive", "predicts"), each(lambda v: formats.ABSENT if v is None else str(v))
    )
    scores = {
        "mismatches": "mismatches",
        "distance": "distance",
        "J": "J",
        "J_pvalue": "J's p",
        "phi": "phi",
        "accuracy": "accuracy",
        "baseline_accuracy": "by guessing",
    }
    ratios = {
        "odds_ratio": "odds ratio",
        "relative_risk": "relative risk",
        "likelihood_ratio": "likelihood ratio",
    }
    shares = {
        "sensitivity": "sensitivity",
        "specificity": "specificity",
        "ppv": "PPV",
        "npv": "NPV",
    }
    fixed = dict.fromkeys(
        ("phi", "accuracy", "baseline_accuracy"),
        each(lambda v: formats.ABSENT if pd.isna(v) else f"{v:.3f}"),
    )
    return [
        Table.of(
            "Stratified tests" if results.confounder else f"{kind.capitalize()} tests",
            table,
            tests,
            {"pvalue": from_logs("log10_pvalue"), **names},
            notes,
        ),
        Table.of(
            "J scores",
            table,
            scores,
            {"J": each(_j), "J_pvalue": from_logs("J_log10_pvalue"), **fixed, **rows},
            [
                "Accuracy is that of naming the positive outcome just where the indicator has "
                "the value shown. Guessing means always naming the outcome's larger class."
            ],
        ),
        Table.of(
            f"Ratios, with {level} intervals",
            table,
            {"positive": "present"} | ratios,
            intervals(ratios) | names,
            ["The positive likelihood ratio is what Dronov and Fomenko call RR."],
        ),
        Table.of(
            f"As a diagnostic test, with {kind} {level} intervals",
            table,
            shares,
            intervals(shares, 2) | rows,
        ),
    ]


def indicator_analysis(results: Screening) -> Analysis:
    shown = min(int(results.table["pvalue"].notna().sum()), MOST_ROWS)
    caption = (
        "Odds ratios, best first. A filled dot is a supported indicator, and an arrow a limit of "
        "0 or ∞."
    )
    alt = f"Forest plot of the odds ratios of {formats.plural(shown, 'indicator')}."
    figure = Figure(
        caption,
        alt,
        partial(draw_forest, table=results.table, alpha=results.alpha),
        (6.2, 1.1 + 0.28 * max(shown, 2)),
    )
    event = Note(f"The positive outcome is {results.outcome} = {results.positive}.")
    body = [Verdict(verdict(results)), event, *([figure] if shown else []), *_tables(results)]
    return analysis(results.formula, results.attrs, body, _methods(results), results.rows)
