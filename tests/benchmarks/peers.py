"""The Python peers, run in their own environment: peers.py NAME FILE BREAKS."""

import sys

import numpy as np
import pandas as pd
from measure import measure


def squares(data, fitted):
    return float(np.sum((data["y"].to_numpy() - np.ravel(fitted)) ** 2))


def pwlf_fast(data, breaks):
    import pwlf

    model = pwlf.PiecewiseLinFit(data["x"].to_numpy(), data["y"].to_numpy())
    model.fitfast(breaks + 1)
    return float(model.ssr)


def shuffle(data, breaks):
    rng, block = np.random.default_rng(0), np.tile(data["y"].to_numpy(), (500, 1))
    for _ in range(10**6 // len(block)):
        rng.permuted(block, axis=1, out=block)
    return np.nan


def fisher(data, breaks):
    from scipy.stats import fisher_exact

    outcome, *columns = data.to_numpy().T.copy()
    tables = (np.bincount(2 * outcome + column, minlength=4).reshape(2, 2) for column in columns)
    return sum(fisher_exact(table).pvalue for table in tables)


def mgcv_rust(data, breaks):
    from mgcv_rust import Gam

    inputs = data.drop(columns="y")
    return squares(data, Gam(k_default=20).fit(inputs, data["y"]).predict(inputs))


def mssm(data, breaks):
    from mssm import models

    frame = data.assign(g=data["g"].astype(str).astype(object))
    terms = [models.i(), models.f(["x"], nk=19), models.ri("g")]
    formula = models.Formula(models.lhs("y"), terms, data=frame, print_warn=False)
    model = models.GAMM(formula, models.Gaussian())
    model.fit(progress_bar=False, n_cores=1)
    return squares(data, model.predict(None, frame)[0])


def gamrs(data, breaks):
    from gamrs import CrTerm, Gam

    model = Gam(terms=[CrTerm("x", k=20)], method="REML").fit(data[["x"]], data["y"].to_numpy())
    return squares(data, model.predict(data[["x"]]))


def mixedlm_rs(data, breaks):
    import mixedlm_rs

    return mixedlm_rs.mixedlm("y ~ x", data, groups=data["s"], re_formula="~x").fit().llf


if __name__ == "__main__":
    peer, table = globals()[sys.argv[1]], pd.read_csv(sys.argv[2])
    print("\n", *measure(lambda: peer(table, int(sys.argv[3]))))
