"""Excel, Parquet, Stata, SAS and SPSS files, through pandas' readers."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from formulavalid.errors import FormulaValidError, suggestion
from formulavalid.tables.delimited import Sheet
from formulavalid.tables.header import SEARCHED_ROWS, find_header, without_footer
from formulavalid.tables.options import ReadOptions
from formulavalid.tables.values import decimal_evidence

Reader = Callable[[Path, Sequence[str], ReadOptions], Sheet | pd.DataFrame]


def _excel(path: Path, wanted: Sequence[str], options: ReadOptions) -> Sheet:
    """The sheet that is named, or else the only one that holds the wanted columns."""
    with pd.ExcelFile(path) as book:
        names = book.sheet_names
        if options.sheet is not None:
            chosen = [name for i, name in enumerate(names) if options.sheet in (name, i)]
            if not chosen:
                raise FormulaValidError(
                    f"There is no sheet {options.sheet!r}. {suggestion(str(options.sheet), names)}"
                )
            names = chosen
        read = partial(
            pd.read_excel, book, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
        heads = {name: read(name, nrows=SEARCHED_ROWS).fillna("").astype(str) for name in names}
        found = {
            name: find_header(head.to_numpy().tolist(), wanted) for name, head in heads.items()
        }
        best = max(found, key=lambda name: found[name][0])
        score, row = found[best]
        if not score:
            raise FormulaValidError("The file is empty.")
        if len(rivals := [name for name in found if found[name][0][:2] == score[:2]]) > 1:
            raise FormulaValidError(
                f"The table could be on sheet {' or '.join(map(repr, rivals))}. Choose with "
                "sheet= (--sheet)."
            )
        cells = read(best).iloc[row + 1 :]
    header = list(heads[best].iloc[row].reindex(cells.columns, fill_value=""))
    used = [i for i, name in enumerate(header) if name.strip() or cells[i].notna().any()]
    texts = (cell for cell in cells.head(SEARCHED_ROWS).to_numpy().ravel() if isinstance(cell, str))
    marks = decimal_evidence(texts)
    return Sheet(
        [header[i] for i in used],
        without_footer(cells[used]),
        marks.pop() if len(marks) == 1 else None,
    )


def _sas(path: Path, wanted: Sequence[str], options: ReadOptions) -> pd.DataFrame:
    frame = pd.read_sas(
        path, encoding=options.encoding or ("latin-1" if path.suffix.lower() == ".xpt" else "infer")
    )
    # pandas reads a transport file's zero as the smallest IBM float.
    return frame.replace(16.0**-65, 0.0)


def _plain(read: Callable[[Path], pd.DataFrame]) -> Reader:
    return lambda path, wanted, options: read(path)


# Each suffix's reader, and the extra that it needs.
READERS: dict[str, tuple[Reader, str]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), (_excel, "excel")),
    **dict.fromkeys((".parquet", ".pq"), (_plain(pd.read_parquet), "parquet")),
    **dict.fromkeys((".sav", ".zsav"), (_plain(pd.read_spss), "spss")),
    **dict.fromkeys((".sas7bdat", ".xpt"), (_sas, "")),
    ".dta": (_plain(pd.read_stata), ""),
}


def read_binary(path: Path, wanted: Sequence[str], options: ReadOptions) -> Sheet | pd.DataFrame:
    reader, extra = READERS[path.suffix.lower()]
    try:
        return reader(path, wanted, options)
    except FormulaValidError:
        raise
    except ImportError:
        raise FormulaValidError(
            f"Reading {path.suffix} files needs the {extra!r} extra: install formulavalid[{extra}]."
        ) from None
    except Exception as error:  # Each reader has its own errors for a damaged file.
        raise FormulaValidError(
            f"{path.name!r} cannot be read as a {path.suffix} file: {error}"
        ) from None
