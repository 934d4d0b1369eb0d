"""Running a command, and printing what it has to say."""

import codecs
import gc
import os
import sys
import unicodedata
import warnings
from collections.abc import Sequence

from formulavalid.cli.arguments import build_parser
from formulavalid.errors import FormulaValidError, FormulaValidWarning

_SIGNS = {"≤": "<=", "≥": ">=", "∞": "inf", "−": "-", "–": "-", "×": "x", "²": "^2", "±": "+/-"}


def _spelled_out(error: UnicodeError) -> tuple[str, int]:
    """A character that the output's encoding lacks, in plain letters."""
    assert isinstance(error, UnicodeEncodeError)
    char = error.object[error.start]
    name = unicodedata.name(char, "")
    plain = unicodedata.normalize("NFKD", char).encode("ascii", "ignore").decode()
    greek = name.split()[-1].lower().replace("lamda", "lambda") if name.startswith("GREEK") else ""
    spelled = _SIGNS.get(char) or greek or plain or char.encode("unicode_escape").decode()
    return spelled, error.start + 1


def _show(text: str) -> None:
    if sys.stdout is None:
        raise FormulaValidError("The report cannot be printed: standard output is closed.")
    codecs.register_error("formulavalid", _spelled_out)
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "formulavalid").decode(encoding), end="", flush=True)
    except OSError as error:
        # Python would otherwise try to flush the rest as it exits, and complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` has seen enough.
            raise FormulaValidError(f"The report cannot be printed: {error.strerror}.") from None


def _tell(message: object) -> None:
    if sys.stderr is not None:
        print(f"formulavalid: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, 2 for a user's error, or 130 after Ctrl-C."""
    arguments = build_parser().parse_args(argv)
    try:
        from formulavalid.cli.commands import run

        with warnings.catch_warnings():
            warnings.simplefilter("always", FormulaValidWarning)
            warnings.showwarning = lambda message, *_, **__: _tell(f"warning: {message}")
            text, saved = run(arguments)
        _show(text)
        if saved:
            _tell(f"wrote {saved}")
    except FormulaValidError as error:
        _tell(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        _tell("interrupted")
        return 130
    return 0


def program() -> int:
    """`main`, as a process of its own. Most of its objects are the libraries', which last to the
    end, so searching them for garbage would only cost time."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status
