"""From a path or an open file to its contents, by the reader that its suffix names."""

import os
import sys
import zipfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd
from pandas.io.common import get_handle, infer_compression

from formulavalid.data.readers.delimited import read_delimited
from formulavalid.data.readers.sheet import ReadOptions, Sheet
from formulavalid.data.readers.statistical import read_statistical
from formulavalid.data.readers.typed import read_arrow, read_json
from formulavalid.data.readers.workbooks import read_workbook
from formulavalid.errors import FormulaValidError

Location = str | os.PathLike[str] | IO[str] | IO[bytes]


class _Format(NamedTuple):
    read: Callable[[bytes, ReadOptions], Sheet | pd.DataFrame]
    extra: str = ""


_FORMATS = {
    suffix: own
    for suffixes, own in {
        ".xlsx .xlsm .xls .ods .xlsb": _Format(read_workbook, "excel"),
        ".parquet .pq": _Format(partial(read_arrow, "parquet"), "parquet"),
        ".feather .arrow": _Format(partial(read_arrow, "feather"), "parquet"),
        ".orc": _Format(partial(read_arrow, "orc"), "parquet"),
        ".json": _Format(read_json),
        ".jsonl .ndjson": _Format(partial(read_json, lines=True)),
        ".sav .zsav": _Format(partial(read_statistical, "read_sav")),
        ".por": _Format(partial(read_statistical, "read_por")),
        ".dta": _Format(partial(read_statistical, "read_dta")),
        ".sas7bdat": _Format(partial(read_statistical, "read_sas7bdat")),
        ".xpt": _Format(partial(read_statistical, "read_xport")),
    }.items()
    for suffix in suffixes.split()
}
_UNREAD = ".rds .rda .rdata .pkl .pickle .h5 .mat .numbers .html .htm .xml .pdf .docx .7z .rar"


def _contents(path: Path) -> tuple[bytes, str]:
    """The file's bytes, decompressed, and the suffix of what they hold."""
    compression = infer_compression(path.name, "infer")
    with path.open("rb") as file:
        name = path.stem.removesuffix(".tar") if compression else path.name
        if compression == "zip":
            name = "".join(zipfile.ZipFile(file).namelist()[:1])
        with get_handle(file, "rb", compression=compression, is_text=False) as opened:
            return opened.handle.read(), Path(name).suffix.lower()


def _read_path(path: Path, options: ReadOptions) -> Sheet | pd.DataFrame:
    suffix = path.suffix.lower()
    try:
        content, suffix = _contents(path)
        if not content:
            raise FormulaValidError("The file is empty.")
        if suffix in _UNREAD.split():
            raise FormulaValidError(f"{suffix} files are not read. Export the table as CSV.")
        return _FORMATS.get(suffix, _Format(read_delimited)).read(content, options)
    except FormulaValidError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        if isinstance(error, ImportError) and suffix in _FORMATS and _FORMATS[suffix].extra:
            extra = _FORMATS[suffix].extra
            reason = f"{suffix} files need the {extra!r} extra: install formulavalid[{extra}]."
            raise FormulaValidError(reason) from None
        if isinstance(error, OSError) and error.strerror:
            raise FormulaValidError(f"{str(path)!r} cannot be read: {error.strerror}.") from None
        raise FormulaValidError(
            f"{path.name!r} cannot be read as a {suffix} file: {error}"
        ) from None


def load(location: Location, options: ReadOptions) -> Sheet | pd.DataFrame:
    if location == "-":
        location = getattr(sys.stdin, "buffer", sys.stdin)
    if isinstance(location, str | os.PathLike):
        return _read_path(Path(location).expanduser(), options)
    if not hasattr(location, "read"):
        raise FormulaValidError(
            f"The path must be a string or an open file, not {type(location).__name__}."
        )
    content = location.read()
    if isinstance(content, str):
        return read_delimited(content.encode(), replace(options, encoding="utf_8"))
    return read_delimited(content, options)
