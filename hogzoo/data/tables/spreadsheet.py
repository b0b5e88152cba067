"""An Excel sheet, which is laid out as people lay out a text table."""

import warnings
from collections.abc import Collection
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from hogzoo.data.tables.contents import check_expansion, check_size
from hogzoo.data.tables.delimited import parse_delimited
from hogzoo.data.tables.table import Table
from hogzoo.errors import DataError, HogzooError


def read_sheet(path: Path, role: str, words: Collection[str]) -> Table:
    """The sheet with ``role`` in its name, or else the first."""
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        check_expansion(path, path.stat().st_size, size)
        check_size(path, size)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            with pd.ExcelFile(path, engine="openpyxl") as book:
                names = [*map(str, book.sheet_names)]
                sheet = next((name for name in names if role[:-1] in name.lower()), names[0])
                frame = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
    except HogzooError:
        raise
    except Exception as error:  # a damaged workbook can fail anywhere in the library
        raise DataError(f"{path} cannot be read as an Excel workbook ({error}).") from error
    table = parse_delimited(path, frame.to_csv(index=False, header=False), words, ",")
    return table.noting(f"The {role} are those of sheet {sheet!r}.") if names[1:] else table
