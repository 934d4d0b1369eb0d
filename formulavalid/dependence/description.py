"""An error model in words."""

import numpy as np

from formulavalid.data.formula.survey import Survey
from formulavalid.dependence.error_model import ErrorModel
from formulavalid.dependence.request import ROW_SANDWICHES
from formulavalid.design.random import random_terms
from formulavalid.errors import listing
from formulavalid.fitting.noise import Series
from formulavalid.reporting import formats
from formulavalid.reporting.references import Method, Reference


def _lag_one(errors: ErrorModel, series: Series) -> float:
    """Of the residuals' sums at each time."""
    starts = np.flatnonzero(series.gaps)
    sums = np.add.reduceat(errors.fit.pearson[series.order], starts)
    return float((sums[1:] * np.isfinite(series.gaps[starts[1:]])) @ sums[:-1] / (sums @ sums))


def correlation_words(errors: ErrorModel) -> str:
    """Such as "correlated along year (...)"; empty for independent rows."""
    estimates = errors.estimates
    if not estimates.correlated:
        return ""
    correlation = estimates.likely_correlation
    along = f" along {estimates.axis.label}" if estimates.axis else ""
    if estimates.axis is None or correlation.reach == float("inf"):
        words = f"correlated within each cluster ({correlation.share:.2f})"
    elif not correlation.reach:
        words = f"correlated among the rows at one {estimates.axis.label} ({correlation.share:.2f})"
    else:
        # What a fit leaves of a slow correlation may be too faint to quote.
        lag = _lag_one(errors, correlation.series)
        words = f"correlated{along}" + f" (lag-1 correlation of the residuals {lag:.2f})" * (
            lag >= 0.1
        )
    return words if estimates.correlated >= 0.95 else f"possibly {words}"


def variance_words(errors: ErrorModel) -> str:
    """Such as "changes with age"; empty where it does not."""
    variance = errors.estimates.variance
    # A factor's columns go by its name.
    names = [axis.label.partition("[T.")[0] for axis in variance.axes] if variance else []
    return f"changes with {formats.series([*dict.fromkeys(names)])}" if names else ""


def plain_words(errors: ErrorModel) -> str:
    """What the textbook takes the errors to be."""
    is_normal = errors.fit.problem.family.is_normal
    return "independent, normal and of equal variance" if is_normal else "independent and alike"


def design_words(survey: Survey) -> str:
    """Such as "60 PSUs in 30 strata (30 degrees of freedom)"."""
    strata = f" in {survey.strata:,} strata" if survey.strata > 1 else ""
    dof = f"{formats.plural(survey.dof, 'degree')} of freedom"
    return f"{survey.dof + survey.strata:,} PSUs{strata} ({dof})"


def lonely_warning(survey: Survey | None) -> list[str]:
    if survey is None or not len(survey.lonely):
        return []
    which = "stratum" if len(survey.lonely) == 1 else "each of the strata"
    return [
        f"Only one PSU was drawn in {which} {listing(survey.lonely)}. Its variance is taken about "
        "the overall mean, which errs on the side of caution."
    ]


def _groups(errors: ErrorModel) -> str:
    return (
        f"{errors.rows.count:,} {'groups' if errors.fit.problem.clusters is None else 'clusters'}"
    )


def assumption(errors: ErrorModel) -> str:
    """What the errors were taken to be: the end of a sentence."""
    cov_type, problem = errors.request.cov_type, errors.fit.problem
    if cov_type in ROW_SANDWICHES:
        return "independent, with any variance"
    if problem.survey is not None:
        return f"those of a survey with {design_words(problem.survey)}"
    correlation, variance = correlation_words(errors), variance_words(errors)
    if errors.sandwich_units is not None and errors.has_few_groups:
        return (
            f"independent between the {_groups(errors)}, with the mean of their own covariance "
            "and that of a shared frailty"
        )
    if errors.sandwich_units is not None:
        words = f"independent between the {_groups(errors)}, with any covariance within each"
        working = [
            correlation and f"errors that are {correlation}",
            variance and f"a variance that {variance}",
        ]
        weighted = f"; the fit was weighted for {' and '.join(filter(None, working))}"
        return words + weighted * (not problem.noise.is_plain)
    if problem.family.has_baseline:
        return "independent between rows"
    spread = (
        "equal variance"
        if problem.family.is_normal
        else f"the {problem.family.title} family's variance"
    )
    if variance:
        spread = f"a {'variance' if problem.family.is_normal else 'dispersion'} that {variance}"
    given = ", given the random effects" if random_terms(problem.terms) else ""
    return f"{correlation or 'independent'}{given}, with {spread}"


def _is_corrected(errors: ErrorModel) -> bool:
    """Whether a sandwich has Bell and McCaffrey's correction, which is for linear models."""
    return errors.request.cov_type == "auto" and not errors.fit.problem.family.has_baseline


def cov_type_words(errors: ErrorModel) -> str:
    """How the standard errors were computed."""
    cov_type = errors.request.cov_type
    if cov_type in ROW_SANDWICHES:
        return cov_type
    if errors.fit.problem.survey is not None:
        return "design-based"
    if errors.sandwich_units is not None and not errors.has_few_groups:
        return "cluster-robust" + " (CR2)" * _is_corrected(errors)
    allowed = {
        "correlation": errors.estimates.correlated > 0,
        "unequal variance": errors.estimates.variance is not None,
        f"only {_groups(errors)}": errors.has_few_groups,
    }
    found = [name for name, holds in allowed.items() if holds]
    return "model-based" + (f", allowing for {formats.series(found)}" if found else "")


def test_note(errors: ErrorModel) -> str:
    if errors.has_few_groups:
        return f"A model-based test: {_groups(errors)} are too few to check their covariance."
    return "" if errors.is_plain else f"Takes the errors to be {assumption(errors)}."


def design_method(survey: Survey) -> Method:
    text = (
        "Standard errors and tests were design-based, by Taylor linearisation (Binder 1983), for "
        f"{design_words(survey)}, taken as drawn with replacement."
    )
    return Method(" ".join([text, *lonely_warning(survey)]), (Reference.BINDER,))


def error_method(errors: ErrorModel) -> Method:
    if (survey := errors.fit.problem.survey) is not None:
        return design_method(survey)
    subject = "Events" if errors.fit.problem.family.has_baseline else "The errors"
    text, references = f"{subject} were taken to be {assumption(errors)}.", []
    cov_type = errors.request.cov_type
    if cov_type in ROW_SANDWICHES:
        text += f" Standard errors were {cov_type} (MacKinnon and White 1985)."
        references.append(Reference.MACKINNON)
    elif errors.sandwich_units is not None and _is_corrected(errors):
        text += (
            " Standard errors were cluster-robust, with the correction of Bell and McCaffrey "
            "(2002)."
        )
        references.append(Reference.BELL)
    elif errors.sandwich_units is not None and not errors.has_few_groups:
        text += " Standard errors were cluster-robust."
    elif not errors.is_plain:
        if errors.estimates.correlated and 0 < errors.estimates.likely_correlation.reach < np.inf:
            text += (
                " The correlation was a first-order autoregression, with or without added noise."
            )
        text += (
            " Intervals and tests allow for the uncertainty of that model, through their degrees "
            "of freedom."
        )
    return Method(text, tuple(references))
