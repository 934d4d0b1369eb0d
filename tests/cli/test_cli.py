import io
import json
import os
import signal
import subprocess
import sys

import pytest

import formulavalid as fv
from formulavalid.cli.main import main


@pytest.fixture
def file(tmp_path):
    data = fv.datasets.vitamin_d().assign(low=lambda d: d["vitd"] < 20).rename(columns=str.upper)
    (path := tmp_path / "data.csv").write_text(
        "Clinic export\n\n" + data.to_csv(sep=";", decimal=",", index=False)
    )
    return str(path)


def python(code, **options):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True, **options
    )


def test_fit_gives_the_same_as_python(file, tmp_path, capsys):
    out = tmp_path / "r.json"
    assert (
        main(
            [
                "fit",
                "log(pth) ~ pwl(vitd)",
                file,
                "--query",
                "age > 30",
                "--weights",
                "age",
                "--seed",
                "4",
                "--resamples",
                "99",
                "-o",
                str(out),
            ]
        )
        == 0
    )
    result = fv.fit(
        "log(pth) ~ pwl(vitd)", fv.datasets.vitamin_d().query("age > 30"), weights="age"
    )
    verdict = json.loads(out.read_text(encoding="utf-8"))["analyses"][0]["blocks"][0]["paragraphs"][
        0
    ]
    assert verdict == result.validate(n_resamples=99, rng=4).verdict
    assert "rows where age > 30" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["fit", "pth ~ ps(vitd)", "--by", "sex"], "of 2 groups"),
        (["fit", "low ~ poly(pth, 2)", "--family", "binomial"], "deviance"),
        (["indicators", "low ~ . + I(pth > 50)"], "I(pth > 50)"),
        (["compare", "pth ~ vitd", "pth ~ poly(vitd, 3)", "--tests", "robust_line"], "is rejected"),
    ],
)
def test_commands(file, capsys, arguments, expected):
    place = 3 if arguments[0] == "compare" else 2
    assert main([*arguments[:place], file, *arguments[place:]]) == 0
    assert expected in " ".join(capsys.readouterr().out.split())


def test_standard_input(monkeypatch, capsys, toy):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(toy.to_csv(sep="\t").encode("utf-16")))
    )
    assert main(["fit", "y ~ pwl(x)", "-"]) == 0 and "x = 10.18" in capsys.readouterr().out


@pytest.mark.slow
def test_demo_writes_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0 and "simulated" in (tmp_path / "report.html").read_text(
        encoding="utf-8"
    )


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--weights", "agee"], "Did you mean"),
        (["--query", "agee > 1"], "--query"),
        (["--query", "age > 999"], "no rows"),
        (["-o", "FILE"], "is the input"),
        (["-o", "r.pdf"], "no report format"),
        (["--resamples", "0"], "n_resamples"),
        (["--templates", "nowhere"], "does not exist"),
    ],
)
def test_a_users_error_is_one_message(file, capsys, extra, message):
    assert (
        main(["fit", "pth ~ vitd", file, *(file if each == "FILE" else each for each in extra)])
        == 2
    )
    printed = capsys.readouterr()
    assert printed.out == "" and printed.err.count("\n") == 1 and message in printed.err


def test_import_and_help_load_nothing_heavy():
    code = "import sys, formulavalid.cli.main as c; c.build_parser(); print(*sys.modules)"
    assert not {"statsmodels", "numba", "matplotlib", "pandas"} & set(python(code).stdout.split())


def test_a_small_text_report_loads_nothing_heavy(tmp_path, toy):
    toy.to_csv(file := tmp_path / "t.csv", index=False)
    run = f"main(['fit', 'y ~ pwl(x)', {str(file)!r}, '--resamples', '99'])"
    code = f"import sys; from formulavalid.cli.main import main; {run}; print(*sys.modules)"
    assert not {"statsmodels", "scipy.stats", "matplotlib"} & set(
        python(code).stdout.splitlines()[-1].split()
    )


@pytest.mark.slow
def test_kernels_compile_once_with_a_notice(tmp_path):
    code = "import formulavalid as fv; fv.j_score([0, 1], [0, 1])"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert ["compiling" in python(code, env=environment).stderr for _ in range(2)] == [True, False]


def test_kernels_run_where_no_cache_can_be_written():
    code = (
        "import numba.core.caching as c; c.CacheImpl._locator_classes = []; import formulavalid "
        "as fv; print(fv.j_score([0, 1], [0, 1]))"
    )
    assert python(code).stdout.strip() == "1.0"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.slow
def test_ctrl_c_stops_a_long_run(file, jobs):
    code = (
        "import sys, signal, formulavalid.inference.resampling as r, formulavalid.cli.main as c; "
        "tally = r._tally\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "r._tally = lambda *a: (tally(*a), print('running', flush=True))[0]; "
        "sys.exit(c.main(sys.argv[1:]))"
    )
    command = [
        sys.executable,
        "-c",
        code,
        "fit",
        "pth ~ pwl(vitd)",
        file,
        "--resamples",
        "100000000",
        "--jobs",
        jobs,
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        later, errors = process.communicate(timeout=60)
    assert process.returncode == 130 and "Traceback" not in errors and later.count("running") < 10


def command(file, shell_suffix="", **environment):
    line = f'"{sys.executable}" -m formulavalid fit "pth ~ ps(vitd)" "{file}" {shell_suffix}'
    return subprocess.run(line, shell=True, capture_output=True, env=os.environ | environment)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.slow
def test_output_is_readable_in_any_encoding(file, encoding):
    text = command(file, PYTHONIOENCODING=encoding).stdout.decode(encoding)
    assert "<= 0.0001" in text and "lambda = sigma" in text and "?" not in text


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("redirect", "cause"), [("> /dev/full", "space"), (">&-", "closed")])
@pytest.mark.slow
def test_output_that_cannot_be_written_is_one_line(file, redirect, cause):
    done = command(file, redirect)
    lines = [line for line in done.stderr.decode().splitlines() if "compiling" not in line]
    assert done.returncode == 2 and len(lines) == 1 and cause in lines[0]
