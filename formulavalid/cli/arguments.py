"""The command line's arguments. Nothing heavy is imported until they are known to be right."""

import argparse

from formulavalid.version import __version__


def _output_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = parser.add_argument_group("report")
    group.add_argument(
        "-o", "--output", metavar="OUT", help="also save it: .html, .docx, .txt, .md, .tex or .json"
    )
    group.add_argument("--dpi", type=int, help="the resolution of its figures")
    group.add_argument("--title", help="its title")
    group.add_argument(
        "--templates", metavar="DIR", help="a folder of templates that override ours"
    )
    return parser


def _file_options() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = parser.add_argument_group("data")
    group.add_argument(
        "--query", metavar="EXPR", help='keep the rows where it holds, as in "age >= 20"'
    )
    group.add_argument("--sep", help="the separator between fields")
    group.add_argument(
        "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,"
    )
    group.add_argument(
        "--dayfirst", action="store_true", default=None, help="03/04/2020 is 3 April"
    )
    group.add_argument(
        "--monthfirst", action="store_false", dest="dayfirst", help="03/04/2020 is March 4"
    )
    group.add_argument("--encoding", help="the text encoding, such as cp1251")
    group.add_argument("--sheet", help="the workbook's sheet")
    group.add_argument(
        "--na",
        action="append",
        default=[],
        metavar="MARK",
        help="a further mark for missing values",
    )
    group.add_argument(
        "--summary-rows", choices=["drop", "keep"], help='what to do with rows such as "Total"'
    )
    group.add_argument(
        "--positive", metavar="VALUE", help="the outcome's value that counts as the event"
    )
    group.add_argument(
        "--alpha", type=float, default=0.05, help="the level of tests (default 0.05)"
    )
    group = parser.add_argument_group("sample")
    for name, meaning in (
        ("sampling-weights", "a survey's weights"),
        ("strata", "a survey's strata; for indicators without weights, a confounder"),
        ("cluster", "a survey's PSUs, or the subject of repeated measures"),
        ("freq-weights", "how many times each row occurs"),
    ):
        group.add_argument(f"--{name}", metavar="COL", help=meaning)
    group.add_argument(
        "--subset", metavar="EXPR", help="as --query, but a survey's design stays whole"
    )
    return parser


def _model_options(tests: bool) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(add_help=False)
    group = parser.add_argument_group("model")
    group.add_argument(
        "--family", help="gaussian (default), poisson, negativebinomial, binomial or gamma"
    )
    for name, meaning in (
        ("weights", "inverse variances"),
        ("exposure", "the exposure behind each count"),
        ("offset", "an offset"),
        ("trials", "the trials behind each count of successes"),
    ):
        group.add_argument(f"--{name}", metavar="COL", help=meaning)
    time = group.add_mutually_exclusive_group()
    time.add_argument("--time", metavar="COL", help="what orders the rows, where that is not x")
    time.add_argument(
        "--no-time", dest="time", action="store_const", const=False, help="the rows are independent"
    )
    group.add_argument(
        "--cov-type",
        default="auto",
        metavar="TYPE",
        help="auto (default), nonrobust, HC0 to HC3, or cluster",
    )
    group.add_argument("--scale", type=float, help="a known dispersion; 1 for the textbook Poisson")
    group.add_argument(
        "--missing",
        default="drop",
        choices=["drop", "raise"],
        help="what to do with incomplete rows",
    )
    group.add_argument(
        "--ml", action="store_false", dest="reml", help="maximum likelihood instead of REML"
    )
    group = parser.add_argument_group("tests")
    group.add_argument(
        "--seed",
        type=int,
        metavar="N",
        help="for repeatable p-values (default: drawn and reported)",
    )
    group.add_argument(
        "--resamples",
        type=int,
        metavar="N",
        help="default 9,999; fewer for shapes and on large data",
    )
    if tests:
        group.add_argument(
            "--tests",
            type=lambda text: text.replace(",", " ").split(),
            metavar="A,B",
            help="run only these",
        )
    group.add_argument("--jobs", type=int, metavar="N", help="threads (default: all cores)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    return parser


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="formulavalid",
        description="Fit a shape from a formula, and test whether the data support it.",
        epilog='Example: formulavalid fit "log(pth) ~ pwl(vitd)" data.csv -o report.html',
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    output, file, model = _output_options(), _file_options(), _model_options(tests=True)

    def add(
        name: str, summary: str, formulas: dict[str, str], *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=summary, description=summary, parents=[*parents, output]
        )
        for formula, example in formulas.items():
            command.add_argument(formula, metavar=formula.upper(), help=f'such as "{example}"')
        if formulas:
            command.add_argument(
                "file",
                metavar="FILE",
                help="text, a workbook, JSON, Parquet, Stata, SAS or SPSS; - for standard input",
            )
        return command

    demo = add("demo", "write a report of all four methods from built-in data", {})
    demo.add_argument("--seed", type=int, default=1, metavar="N", help="default 1")
    fit = add(
        "fit", "fit a formula and test its shape", {"formula": "y ~ pwl(x) + age"}, model, file
    )
    fit.add_argument(
        "--by", action="append", metavar="COL", help="fit each group apart; may be repeated"
    )
    which = add(
        "shapes",
        "find the simplest shape that the data allow",
        {"formula": "y ~ x + age"},
        _model_options(tests=False),
        file,
    )
    which.add_argument(
        "--x", metavar="TERM", help="whose shape is in question (default: the first)"
    )
    screen = add(
        "indicators", "rank binary indicators of a binary outcome", {"formula": "ill ~ ."}, file
    )
    for command in (fit, screen):
        command.add_argument(
            "--method", default="holm", help="the adjustment for multiplicity (default holm)"
        )
    add(
        "compare",
        "test a simple model against a complex one",
        {"simple": "y ~ x", "complex": "y ~ poly(x, 3)"},
        model,
        file,
    )
    return parser
