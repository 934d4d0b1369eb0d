import json
from importlib.resources import files
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

matplotlib.use("Agg")
DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets, which lies outside the repository."""
    if not DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return DATA


@pytest.fixture(scope="session")
def leukemia(shared):
    return pd.read_csv(shared / "leukemia.csv")


@pytest.fixture(scope="session")
def mcycle():
    return pd.read_csv(files("statsmodels") / "gam/tests/results/motorcycle.csv")


@pytest.fixture
def toy():
    x = np.arange(1.0, 21)
    return pd.DataFrame({"x": x, "y": np.minimum(x, 10) + 0.3 * (-1) ** np.arange(20)})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def from_r():
    """Stored answers of survey, survival, mgcv, lme4 and MASS."""
    return json.loads((Path(__file__).parent / "reference" / "samples.json").read_text())


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")
