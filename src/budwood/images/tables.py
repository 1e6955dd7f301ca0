"""Label tables: CSV files with a `path` column, and perhaps `label` and `task`."""

import csv
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from budwood.core.errors import InputError

TABLES = (".csv", ".tsv")
COLUMNS = ("path", "label", "task")
HEADER_WITHIN = 50  # lines


@dataclass(frozen=True, slots=True)
class Row:
    source: str  # the path as written
    path: str
    label: str | None
    task: str | None


def table_rows(table: str, *, labelled: bool) -> Iterator[Row]:
    """The rows in order, with paths taken relative to the table. Title lines and empty rows are skipped."""
    try:
        with open(table, encoding="utf-8-sig", newline="") as file:
            header_line, delimiter, names = _header(file, table)
            if labelled and "label" not in names:
                raise InputError(f"{table} has no 'label' column; its header is {', '.join(names)}.")
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            for cells in reader:
                line = f"Line {header_line + reader.line_num} of {table}"
                row = dict(zip(names, map(str.strip, cells), strict=False))
                if any(cell.strip() for cell in cells[len(names) :]):
                    raise InputError(f"{line} has more cells than the header; quote any {delimiter!r} in a name.")
                source, label, task = (row.get(column) or None for column in COLUMNS)
                if source is None and label is not None:
                    raise InputError(f"{line} has a label but no path.")
                if source is not None:
                    if "\0" in source:
                        raise InputError(f"{line} has a NUL character in its path.")
                    yield Row(source, os.path.join(os.path.dirname(table), source.replace("\\", "/")), label, task)
    except UnicodeDecodeError:
        raise InputError(f"{table} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{table} is not a valid table: {error}.") from None
    except OSError as error:
        raise InputError(f"{table} cannot be read: {error.strerror}.") from None


def _header(file: TextIO, table: str) -> tuple[int, str, list[str]]:
    for number, line in enumerate(itertools.islice(file, HEADER_WITHIN), 1):
        splits = {
            delimiter: [
                c.strip().lower() for c in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            ]
            for delimiter in ",;\t|"
        }
        for delimiter, names in splits.items():
            if "path" in names:
                if repeated := [column for column in COLUMNS if names.count(column) > 1]:
                    raise InputError(f"{table} has more than one {repeated[0]!r} column.")
                return number, delimiter, names
    raise InputError(f"{table} needs a header with a 'path' column, such as: path,label")
