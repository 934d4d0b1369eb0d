"""Built-in examples. A frame's ``attrs["source"]`` gives its origin, which reports repeat."""

import numpy as np
import pandas as pd
lazy from statsmodels import datasets

__all__ = [
    "census",
    "eight_objects",
    "election",
    "engel",
    "growth",
    "mortality",
    "nile",
    "vitamin_d",
]


def _sourced(columns: object, source: str) -> pd.DataFrame:
    frame = pd.DataFrame(columns)
    frame.attrs["source"] = source
    return frame


def census() -> pd.DataFrame:
    """The US `population` in millions, by `year` from 1900 to 1980; `decade` counts 0 to 8."""
    millions = [75.995, 91.972, 105.711, 123.203, 131.669, 150.697, 179.323, 203.212, 226.505]
    columns = {"year": range(1900, 1990, 10), "decade": range(9), "population": millions}
    return _sourced(columns, "US census counts, 1900 to 1980.")


def eight_objects() -> pd.DataFrame:
    """Dronov and Fomenko's example: the outcome `Y` and the indicators `Z` and `T`."""
    columns = {
        "Y": [1, 1, 1, 0, 1, 1, 1, 0],
        "Z": [0, 1, 1, 0, 0, 1, 1, 0],
        "T": [0, 0, 1, 1, 1, 1, 1, 0],
    }
    return _sourced(columns, "The eight objects of Dronov and Fomenko (2017).")


def nile() -> pd.DataFrame:
    """The Nile's yearly flow at Aswan, 1871 to 1970: `year` and `volume` (10⁸ m³)."""
    return _sourced(
        datasets.nile.load_pandas().data, "The Nile at Aswan (Cobb 1978), from statsmodels."
    )


def engel() -> pd.DataFrame:
    """The `income` and food spending (`foodexp`) of 235 Belgian households in 1857."""
    return _sourced(
        datasets.engel.load_pandas().data, "Engel's household budgets (1857), from statsmodels."
    )


def election() -> pd.DataFrame:
    """944 voters of 1996: `vote` (Clinton or Dole), `age`, and three yes/no answers."""
    survey = datasets.anes96.load_pandas().data
    columns = {
        "vote": np.where(survey["vote"] == 1, "Dole", "Clinton"),
        "age": survey["age"],
        "conservative": survey["selfLR"] > 4,
        "degree": survey["educ"] >= 5,
        "daily_news": survey["TVnews"] == 7,
    }
    return _sourced(columns, "American National Election Studies 1996, from statsmodels.")


def vitamin_d(n: int = 139, seed: int = 2014) -> pd.DataFrame:
    """Simulated patients: `pth` (pg/mL) falls with `vitd` (ng/mL) up to 24, and is level beyond.

    The size and threshold follow Senko et al. (2014), whose data are not public. `age` and `sex`
    have small effects.
    """
    rng = np.random.default_rng(seed)
    vitd, age = rng.gamma(5, 4.6, n).round(1), rng.integers(20, 81, n)
    sex = rng.choice(["female", "male"], n, p=[0.82, 0.18])
    log_pth = 3.6 + 0.05 * np.maximum(24 - vitd, 0) + 0.004 * (age - 50) - 0.06 * (sex == "male")
    pth = np.exp(log_pth + rng.normal(0, 0.22, n)).round(1)
    columns = {"pth": pth, "vitd": vitd, "age": age, "sex": sex}
    return _sourced(columns, "Simulated data, not real patients.")


def growth(subjects: int = 90, seed: int = 2010) -> pd.DataFrame:
    """Simulated girls: `height` (cm) by `age`, for each `child` under one `treatment` of three.

    Treatment C blunts the growth spurt, and each child's spurt has its own timing.
    """
    rng = np.random.default_rng(seed)
    child = np.repeat(np.arange(subjects), 12)
    age = (rng.uniform(3, 7, subjects)[child] + np.tile(np.arange(12), subjects)).round(2)
    size, timing = rng.normal(1, 0.035, subjects)[child], rng.normal(11.8, 0.8, subjects)[child]
    spurt = np.where(child % 3 == 2, 12, 20) / (1 + np.exp(-1.1 * (age - timing)))
    height = size * (152 - 92 * np.exp(-0.16 * age) + spurt) + rng.normal(0, 0.8, len(age))
    columns = {
        "child": child + 1,
        "treatment": np.array(list("ABC"))[child % 3],
        "age": age,
        "height": height.round(1),
    }
    return _sourced(columns, "Simulated data, not real children.")


def mortality(seed: int = 2004) -> pd.DataFrame:
    """Simulated `deaths` and `exposure` for `age` 50 to 90 and `year` 1980 to 2019.

    Rates rise with age, and fall over time, faster at younger ages.
    """
    age, year = (grid.ravel() for grid in np.meshgrid(np.arange(50, 91), np.arange(1980, 2020)))
    time = year - 1980 + 0.008 * (year - 1980) ** 2
    log_rate = -5.1 + 0.092 * (age - 50) - time * (0.022 - 0.0004 * (age - 50))
    exposure = np.round(40_000 * np.exp(-(((age - 50) / 26) ** 2)))
    deaths = np.random.default_rng(seed).poisson(exposure * np.exp(log_rate))
    columns = {"age": age, "year": year, "deaths": deaths, "exposure": exposure}
    return _sourced(columns, "Simulated data, not a real population.")
