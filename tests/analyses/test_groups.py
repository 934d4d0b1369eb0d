"""Many groups, on one machine and on a cluster."""

import os
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests
from threadpoolctl import threadpool_info

import formulavalid as fv
from formulavalid.cli.main import main
from formulavalid.numerics.scheduling import run_jobs


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, site = rng.uniform(0, 10, 600), np.arange(600) // 50
    frame = pd.DataFrame(
        {
            "x": x,
            "y": x - 2 * (site < 3) * np.maximum(x - 5, 0) + rng.normal(size=600),
            "site": site.astype(float),
        }
    )
    frame.loc[:1, "site"], frame.loc[2, "site"] = 99, np.nan
    return frame


def test_each_group_is_its_own_fit_and_a_failure_gets_a_row(data):
    groups = fv.fit_groups("y ~ pwl(x)", data, by="site", weights=np.arange(600) + 1.0)
    own = data[data["site"] == 1]
    assert_allclose(groups[1].params, fv.fit("y ~ pwl(x)", own, weights=own.index + 1.0).params)
    table = groups.table
    assert list(table.index) == [*range(12), 99] and "at most 0" in table.loc[99, "note"]
    assert_allclose(
        table["pvalue_adjusted"][:12], multipletests(table["pvalue"][:12], method="holm")[1]
    )
    assert table["supported"][:3].all() and table["supported"].sum() <= 4
    assert table.loc[1, "break"] == groups[1].term().breakpoints[0]
    with pytest.raises(fv.FormulaValidError, match="could not be fitted"):
        groups[99]
    html = groups.summary(n_resamples=99).as_html()
    assert html.count("<img") == 12 and "1 lack a value of site" in html


def test_a_groups_pvalue_does_not_depend_on_the_others(data):
    tables = [
        fv.fit_groups("y ~ ps(x)", own, "site").validate(n_resamples=499, rng=3).table
        for own in (data, data[200:][::-1])
    ]
    assert list(tables[0].loc[4:11, "pvalue"]) == list(tables[1]["pvalue"])


def test_two_grouping_columns(data):
    groups = fv.fit_groups(
        "y ~ poly(x, 3)", data.assign(arm=np.where(data.index % 2, "a", "b")), ["site", "arm"]
    )
    assert (
        groups[5, "a"].nobs == 25
        and len(groups.table) == 26
        and "5.0" not in str(groups.summary()).split()
    )


@pytest.mark.slow
def test_default_resamples_let_many_groups_reach_significance(rng):
    x = rng.uniform(0, 10, 600 * 30)
    groups = fv.fit_groups(
        "y ~ pwl(x)",
        {"x": x, "y": np.abs(x - 5) + rng.normal(0, 0.3, len(x)), "g": np.arange(len(x)) % 600},
        "g",
    )
    assert groups.table["supported"].any()


def test_jobs_run_with_one_blas_thread():
    def threads(_):
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before = threads(None)
    assert list(run_jobs(threads, range(4), 2, "")) == [{1}] * 4 and threads(None) == before


@pytest.fixture
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def executed(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.slow
def test_a_cluster_gives_the_local_results(client, data, tmp_path, capsys):
    def analyse():
        groups = fv.fit_groups("y ~ ps(x) + C(x > 2)", data, "site").validate(
            n_resamples=499, rng=1
        )
        return groups.table, fv.fit("y ~ pwl(x)", data[300:]).validate(
            n_resamples=5_000, rng=1
        ).table

    local = analyse()
    with joblib.parallel_config(backend="dask"):
        remote = analyse()
    for ours, theirs in zip(local, remote, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)
    before = executed(client)
    data.to_csv(file := tmp_path / "d.csv")
    arguments = [
        "fit",
        "y ~ pwl(x)",
        str(file),
        "--by",
        "site",
        "--seed",
        "1",
        "--resamples",
        "499",
    ]
    outputs = [
        (main(arguments + extra), capsys.readouterr().out)
        for extra in ([], ["--scheduler", client.scheduler.address])
    ]
    assert outputs[0] == outputs[1] and 0 < before < executed(client)


@pytest.mark.slow
def test_a_worker_may_stop_midway(client, data):
    result, finished = fv.fit("y ~ pwl(x)", data[300:]), threading.Event()
    local = result.validate(["least_squares_line"], 2_000_000, rng=1).pvalue
    victim, stopped_early = next(iter(client.run(os.getpid).values())), []

    def stop_one():
        while executed(client) < 2 and not finished.wait(0.02):
            pass
        os.kill(victim, 9)
        stopped_early.append(not finished.is_set())

    (thread := threading.Thread(target=stop_one)).start()
    with joblib.parallel_config(backend="dask"):
        remote = result.validate(["least_squares_line"], 2_000_000, rng=1).pvalue
    finished.set()
    thread.join()
    assert stopped_early == [True] and remote == local


def test_a_configured_number_of_jobs_is_obeyed():
    with joblib.parallel_config(n_jobs=1):
        threads = set(run_jobs(lambda job: threading.get_ident(), range(8), None, "jobs"))
    assert threads == {threading.get_ident()}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.slow
def test_the_multiprocessing_backend():
    data = fv.datasets.vitamin_d()

    def tables():
        groups = fv.fit_groups("log(pth) ~ pwl(vitd)", data, "sex", rng=1)
        return groups.table, fv.fit("pth ~ ps(vitd)", data).validate(rng=1).table

    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        assert os.getpid() not in set(run_jobs(lambda job: os.getpid(), range(4), None, "jobs"))
        shared_out = tables()
    for found, expected in zip(shared_out, tables(), strict=True):
        pd.testing.assert_frame_equal(found, expected)
