"""Writing files whole, and never over the data."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from formulavalid.errors import FormulaValidError

_FORMATS = {
    ".html": "html",
    ".htm": "html",
    ".docx": "docx",
    ".txt": "txt",
    ".md": "md",
    ".tex": "tex",
    ".json": "json",
}


def check_destination(path: Path, inputs: Iterable[str]) -> str:
    """The format that `path` names, if a report may be written there."""
    if path.exists() and any(os.path.exists(own) and path.samefile(own) for own in inputs):
        raise FormulaValidError(
            f"{str(path)!r} is the input file. Choose another name for the report."
        )
    if path.suffix.lower() not in _FORMATS:
        raise FormulaValidError(
            f"The suffix of {path.name!r} names no report format. Use {', '.join(_FORMATS)}."
        )
    if path.is_dir() or not path.parent.is_dir():
        fault = "it is a folder" if path.is_dir() else "its folder does not exist"
        raise FormulaValidError(f"{str(path)!r} cannot be written: {fault}.")
    return _FORMATS[path.suffix.lower()]


def write_whole(files: dict[Path, bytes]) -> None:
    """Write each file under a temporary name, and rename them only once all are complete."""
    drafts = {
        path.resolve(): path.resolve().with_name(f".{secrets.token_hex(6)}.part") for path in files
    }
    try:
        for draft, content in zip(drafts.values(), files.values(), strict=True):
            draft.parent.mkdir(exist_ok=True)
            draft.write_bytes(content)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise FormulaValidError(
            f"{str([*files][-1])!r} cannot be written: {error.strerror}."
        ) from None
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()
