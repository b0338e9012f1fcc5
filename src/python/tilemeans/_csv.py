"""CSV files as Arrow batches: of text, and then of float64."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._arrays import LARGEST_EXACT_INTEGER, too_wide
from ._errors import BadInput


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _is_header(cells: list[str]) -> bool:
    numbers = sum(map(_is_number, cells))
    start = int(cells[0]) if cells[0].isdecimal() else -1
    counts_up = len(cells) > 1 and cells == [str(start + i) for i in range(len(cells))]
    # pandas numbers nameless columns, and years name some.
    if 0 < numbers < len(cells) or (counts_up and (start == 0 or 1800 < start < 2200)):
        raise ValueError("its first line may be names or values; read it with pandas or pyarrow")
    return numbers == 0


def _parse_numbers(name: str, cells: Any, first_row: int) -> Any:
    from pyarrow import ArrowInvalid, compute

    cells = compute.utf8_trim_whitespace(cells)
    try:
        numbers = cells.cast("float64")
    except ArrowInvalid as error:
        for row, cell in enumerate(cells.to_pylist(), first_row):
            if not _is_number(cell):
                raise BadInput(
                    f"row {row} (counted from 0) of column {name!r} is {cell!r}, not a number"
                ) from error
        raise
    is_large = compute.greater_equal(compute.abs(numbers), float(LARGEST_EXACT_INTEGER))
    for cell in cells.filter(is_large).to_pylist():
        if cell.lstrip("+-").isdecimal() and abs(int(cell)) > LARGEST_EXACT_INTEGER:
            raise too_wide(name, cell)
    return numbers


def _all_rows(file: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.csv

    with io.TextIOWrapper(pyarrow.input_stream(file), "utf-8-sig") as text:
        line = text.readline()
    if not line.strip():
        raise ValueError("its first line is empty")
    delimiter = next((mark for mark in "\t;" if mark in line), ",")
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter))]
    has_header = _is_header(cells)
    names = cells if has_header else [str(index) for index in range(len(cells))]
    yield from pyarrow.csv.open_csv(
        file,
        pyarrow.csv.ReadOptions(column_names=names, skip_rows=int(has_header)),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        ),
        # Types that were guessed from the first block could not hold a later one.
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
    )


def _without_empty_end(batches: Iterator[Any]) -> Iterator[Any]:
    """Spreadsheets end in rows of bare delimiters. Those among the data stay, to be refused."""
    held: list[Any] = []
    for batch in batches:
        end = len(batch)
        while end > 0 and not any(column[end - 1].as_py().strip() for column in batch.columns):
            end -= 1
        if end > 0:
            yield from (*held, batch.slice(0, end))
            held.clear()
        if end < len(batch) and not held:
            held.append(batch.slice(end, 1))


def text_batches(file: Path) -> Iterator[Any]:
    return _without_empty_end(_all_rows(file))


def as_numbers(batches: Iterator[Any]) -> Iterator[Any]:
    import pyarrow

    first_row = 0
    for batch in batches:
        names = batch.schema.names
        yield pyarrow.record_batch([_parse_numbers(n, batch[n], first_row) for n in names], names)
        first_row += len(batch)
