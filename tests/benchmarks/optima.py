"""The uncertified search against segmented and pwlf, on varied samples."""

import io
import subprocess
import tempfile

import numpy as np
import pandas as pd

PWLF = """
import sys, pandas, pwlf
for _, d in pandas.read_csv(sys.argv[1]).groupby("sample"):
    for search in ("fitfast", "fit"):
        model = pwlf.PiecewiseLinFit(d.x.to_numpy(), d.y.to_numpy(), seed=1)
        print(d["sample"].iloc[0], *getattr(model, search)(d.breaks.iloc[0] + 1)[1:-1])
"""
SEGMENTED = """
set.seed(1)
for (d in split(all <- read.csv(commandArgs(TRUE)[1]), all$sample)) try(silent = TRUE, {
  invisible(capture.output(model <- suppressWarnings(
    segmented::segmented(lm(y ~ x, d), seg.Z = ~x, npsi = d$breaks[1]))))
  cat(d$sample[1], format(model$psi[, 2], digits = 17), "\\n")
})
"""


def sample(index):
    rng = np.random.default_rng([7, index])
    n, breaks = int(rng.choice([300, 600, 1_500, 3_000])), int(rng.integers(3, 6))
    x = [rng.uniform(0, 10, n), rng.lognormal(1, 0.5, n), rng.normal(5, 2, n).round(2)][index % 3]
    knots = np.quantile(x, rng.uniform(0.08, 0.92, rng.integers(0, breaks + 2)))
    y = np.maximum(x[:, None] - knots, 0) @ rng.normal(0, 1.5, len(knots)) + (
        index % 5 == 0
    ) * np.sin(x)
    noise = rng.choice([0.1, 0.5, 2]) * rng.standard_t(rng.choice([4, 100]), n)
    return pd.DataFrame({"sample": index, "breaks": breaks, "x": x, "y": y + noise})


def optima(fv, python, rscript, count=200):
    """A peer's breaks count where they obey our rule on segment sizes, which it does not have."""
    samples = [sample(index) for index in range(count)]
    ours = [fv.fit(f"y ~ pwl(x, breaks={d['breaks'][0]})", d) for d in samples]
    with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
        pd.concat(samples).to_csv(file.name, index=False)
        print(
            "\n| peer | fits | within `min_size` | we are better | equal | worse "
            "|\n|---|--:|--:|--:|--:|--:|"
        )
        for name, command in (
            ("pwlf", [python, "-c", PWLF]),
            ("segmented", [rscript, "-e", SEGMENTED]),
        ):
            output = subprocess.run(
                [*command, file.name], check=True, capture_output=True, text=True
            ).stdout
            gaps, lines = [], [line.split() for line in io.StringIO(output)]
            for index, *breaks in lines:
                data, result = samples[int(index)], ours[int(index)]
                try:
                    theirs = fv.fit(f"y ~ pwl(x, at=[{', '.join(breaks)}])", data)
                except fv.FormulaValidError:
                    continue
                if theirs.term().segments["nobs"].min() >= result.term().term.axis.min_size:
                    gaps.append(theirs.ssr / result.ssr - 1)
            signs = np.sign(gaps) * (np.abs(gaps) > 1e-9)
            print(
                f"| {name} | {len(lines)} | {len(gaps)} | "
                f"{' | '.join(str(np.sum(signs == s)) for s in (1, 0, -1))} |",
                flush=True,
            )
