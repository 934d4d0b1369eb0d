"""The families. To add one, write its class and list it here."""

import copy

lazy from statsmodels.genmod import families
lazy from statsmodels.genmod.families import Family as StockFamily

from formulavalid.errors import one_of
from formulavalid.families.base import Family
from formulavalid.families.binomial import Binomial
from formulavalid.families.counts import Counts
from formulavalid.families.cox import Cox
from formulavalid.families.gaussian import LEAST_SQUARES, Gaussian
from formulavalid.families.link import Link, stock_name
from formulavalid.families.negative_binomial import EstimatedNegativeBinomial, NegativeBinomial
from formulavalid.families.positive import Positive, Tweedie

type FamilyOption = str | StockFamily | type[StockFamily] | None

# By the name of statsmodels' class. One that is not listed gets the defaults of `Family`.
_CLASSES: dict[str, type[Family]] = {
    "gaussian": Gaussian,
    "poisson": Counts,
    "negativebinomial": NegativeBinomial,
    "binomial": Binomial,
    "gamma": Positive,
    "inversegaussian": Positive,
    "tweedie": Tweedie,
}
# What a name stands for: statsmodels' family and link. The gamma's own can give negative means.
_NAMED = {
    "gaussian": ("Gaussian", "Identity"),
    "poisson": ("Poisson", "Log"),
    "negativebinomial": ("Poisson", "Log"),  # θ starts from infinity.
    "binomial": ("Binomial", "Logit"),
    "gamma": ("Gamma", "Log"),
}


def family_of(option: FamilyOption) -> Family:
    """The family that the option `family` names."""
    if option is None or (isinstance(option, str) and option.lower() == "gaussian"):
        return LEAST_SQUARES
    if isinstance(option, type) and issubclass(option, families.Family):
        stock = option()
    elif isinstance(option, families.Family):
        stock = copy.deepcopy(option)
        stock.n = 1  # A binomial family that statsmodels has used remembers its trials.
    else:
        name = one_of("family", option.lower() if isinstance(option, str) else option, _NAMED)
        stock = getattr(families, _NAMED[name][0])(getattr(families.links, _NAMED[name][1])())
        if name == "negativebinomial":
            return EstimatedNegativeBinomial(name, Link.of(stock.link), stock)
    name, link = stock_name(stock), Link.of(stock.link)
    if name == "gaussian" and link.is_identity and stock.variance is families.varfuncs.constant:
        return LEAST_SQUARES
    return _CLASSES.get(name, Family)(name, link, stock)


def cox() -> Family:
    """The family that `Surv` on the left calls for."""
    poisson = family_of("poisson")
    return Cox("cox", poisson.link, poisson.stock)
