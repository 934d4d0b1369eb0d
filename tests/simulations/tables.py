"""The studies' rates as Markdown."""

from itertools import groupby

import pandas as pd


def outside(study, rates):
    return [name for name, (low, high) in study.bounds.items() if not low <= rates[name] <= high]


def each_study(results):
    print("| study | samples | measured |\n|---|--:|---|")
    for study, (count, rates) in results:
        missed = outside(study, rates)
        cells = [
            f"`{name}` {rate:.1%}{' (outside)' * (name in missed)}" for name, rate in rates.items()
        ]
        print(f"| {study.name} | {count:,} | {', '.join(cells)} |")


def each_kind_of_error(results):
    """The crossing, as the range over its terms and over the fifths of x."""
    print(
        "| errors | samples | false | mean covered | observation covered | obvious | clear "
        "| outside |"
    )
    print("|---|--:|---|---|---|---|---|---|")
    for kind, own in groupby(results, lambda result: result[0].name.split(": ")[1]):
        own = list(own)
        table = 100 * pd.DataFrame([rates for _, (_, rates) in own])
        parts = [
            table.filter(like=name).to_numpy()
            for name in ("false", "mean", "obs", "obvious", "clear")
        ]
        missed = [
            f"`{study.name.split(': ')[2]}` {name} {rates[name]:.1%}"
            for study, (_, rates) in own
            for name in outside(study, rates)
        ]
        ranges = " | ".join(
            f"{part.min():.0f}–{part.max():.0f}" if part.size else "" for part in parts
        )
        print(
            f"| {kind} | {sum(count for _, (count, _) in own):,} | {ranges} | {'; '.join(missed)} |"
        )


def print_tables(found):
    """From (study, (samples, rates)) pairs. Returns how many rates lie outside their bounds."""
    missed = 0
    for group, results in groupby(found, lambda result: result[0].group):
        results = list(results)
        print(f"\n### {group}\n")
        (each_kind_of_error if results[0][0].is_crossed else each_study)(results)
        print(end="", flush=True)
        missed += sum(len(outside(study, rates)) for study, (_, rates) in results)
    return missed
