"""The sources that a methods paragraph can cite."""

from dataclasses import dataclass
from enum import StrEnum


class Reference(StrEnum):
    BELL = (
        "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear regression "
        "with multi-stage samples. Survey Methodology 28, 169–181."
    )
    BINDER = (
        "Binder DA (1983). On the variances of asymptotically normal estimators from complex "
        "surveys. International Statistical Review 51, 279–292."
    )
    CHIU = (
        "Chiu G, Lockhart R, Routledge R (2006). Bent-cable regression theory and applications. J "
        "Am Stat Assoc 101, 542–553."
    )
    CRAINICEANU = (
        "Crainiceanu CM, Ruppert D (2004). Likelihood ratio tests in linear mixed models with one"
        " variance component. J R Stat Soc B 66, 165–185."
    )
    CURRIE = (
        "Currie ID, Durbán M, Eilers PHC (2004). Smoothing and forecasting mortality rates. "
        "Statistical Modelling 4, 279–298."
    )
    DRONOV = (
        "Dronov SV, Fomenko AP (2017). A method for estimating the predictive power of a binary "
        "indicator. Izvestiya of Altai State University. doi:10.14258/izvasu(2017)4-15."
    )
    DURBAN = "Durbán M (2010). Modelos mixtos de suavizado. Universidad Carlos III de Madrid."
    EFRON = (
        "Efron B (1977). The efficiency of Cox's likelihood function for censored data. J Am Stat "
        "Assoc 72, 557–565."
    )
    EILERS = (
        "Eilers PHC, Marx BD (1996). Flexible smoothing with B-splines and penalties. Statistical"
        " Science 11, 89–121."
    )
    GRAMBSCH = (
        "Grambsch PM, Therneau TM (1994). Proportional hazards tests and diagnostics based on "
        "weighted residuals. Biometrika 81, 515–526."
    )
    HUDSON = (
        "Hudson DJ (1966). Fitting segmented curves whose join points have to be estimated. J Am "
        "Stat Assoc 61, 1097–1129."
    )
    MACKINNON = (
        "MacKinnon JG, White H (1985). Some heteroskedasticity-consistent covariance matrix "
        "estimators with improved finite sample properties. J Econometrics 29, 305–325."
    )
    RAO = (
        "Rao JNK, Scott AJ (1984). On chi-squared tests for multiway contingency tables with cell "
        "proportions estimated from survey data. Annals of Statistics 12, 46–60."
    )
    SENKO = (
        "Senko OV, Dzyba DS, Pigarova EA, Rozhinskaya LYa, Kuznetsova AV (2014). A method for "
        "evaluating validity of piecewise-linear models. Proc. KDIR 2014, 437–443. "
        "doi:10.5220/0005156904370443."
    )
    SIEGMUND = (
        "Siegmund D (1988). Confidence sets in change-point problems. International Statistical "
        "Review 56, 31–48."
    )


@dataclass(frozen=True)
class Method:
    """Sentences for a methods paragraph, and the sources that they cite."""

    text: str
    references: tuple[Reference, ...] = ()
