"""Tables on disk as rows, through pyarrow.

They cannot be read at any row, as seeding and mini-batches need. So they are decoded once, a batch
at a time, into a temporary file, which is mapped.
"""

import io
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import from_array, stored_type
from ._csv import as_numbers, text_batches
from ._errors import BadInput, IoError
from ._native import Rows, spills_to_memory
from ._tables import arrow_column, arrow_lists, element_names, is_arrow_list

_Path = str | os.PathLike[str]

_PARQUET = re.compile(r".*\.(parquet|pq)", re.IGNORECASE)
_ARROW = re.compile(r".*\.(arrow|feather)", re.IGNORECASE)
_CSV = re.compile(r".*\.(?i:csv|tsv)(\.(gz|bz2|lz4|zst))?")
_ROW_NAMES = re.compile(r"|Unnamed: 0|(?i:id|index|.*[_ ]id)|.*[a-z](Id|ID)")
_MEASURE = r"\pN|^\s*(?i:true|false)\s*$"
_BATCH_VALUES = 2**19
_CHOOSE = "To choose the columns, pass tilemeans.Files(path, columns=[...])"


def is_table_file(file: Path) -> bool:
    return any(pattern.fullmatch(file.name) for pattern in (_PARQUET, _ARROW, _CSV))


def _checked_choice(schema: Any, chosen: list[str]) -> list[str]:
    for name in chosen:
        if schema.names.count(name) != 1:
            raise BadInput(f"there is no single column {name!r} among {schema.names}")
        if is_arrow_list(schema.field(name).type) and len(chosen) > 1:
            raise BadInput(f"column {name!r} holds lists, so it must be the only one")
    return chosen


def _columns_to_read(schema: Any, chosen: list[str] | None) -> list[str]:
    """A column of lists is clustered alone, as by kmeans-cli. Otherwise all but an index may be."""
    if chosen is not None:
        return _checked_choice(schema, chosen)
    lists = [field.name for field in schema if is_arrow_list(field.type)]
    if len(lists) > 1:
        raise BadInput(f"the columns {lists} all hold lists")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return _distinct(lists or [name for name in schema.names if name not in index])


def _distinct(names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise BadInput(f"the columns must have distinct names, but are {names}")
    return names


def _first_measure(column: Any) -> int:
    """The first row that may be meant as a number, or -1 in a column of mere text."""
    from pyarrow import compute, types

    cells = column.dictionary_decode() if types.is_dictionary(column.type) else column
    if not (types.is_string(cells.type) or types.is_large_string(cells.type)):
        return 0
    return int(compute.index(compute.match_substring_regex(cells, _MEASURE), True).as_py())


def _check_features(schema: Any) -> None:
    if not _distinct(schema.names):
        raise BadInput("no column holds numbers")
    for field in schema:
        if _ROW_NAMES.fullmatch(field.name) and not is_arrow_list(field.type):
            raise BadInput(f"column {field.name!r} seems to name the rows, not to measure them")


def _without_text(batches: Iterator[Any]) -> Iterator[Any]:
    kept: list[int] = []
    first_row = 0
    for batch in filter(len, batches):
        if not kept:
            kept = [i for i, column in enumerate(batch.columns) if _first_measure(column) >= 0]
            _check_features(batch.select(kept).schema)
        for index in sorted({*range(batch.num_columns)} - {*kept}):
            if (row := _first_measure(batch[index])) >= 0:
                raise BadInput(
                    f"column {batch.schema.names[index]!r} starts as text, but has a number in "
                    f"row {first_row + row} (counted from 0)"
                )
        yield batch.select(kept)
        first_row += len(batch)


def _parquet_batches(file: Path, chosen: list[str] | None) -> Iterator[Any]:
    from pyarrow import parquet

    with parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False) as reader:
        names = _columns_to_read(reader.schema_arrow, chosen)
        # One reader for all row groups would keep the buffers of each.
        for index in range(reader.num_row_groups):
            group = reader.metadata.row_group(index)
            values = sum(group.column(i).num_values for i in range(group.num_columns))
            rows = max(1, _BATCH_VALUES * group.num_rows // max(1, values))
            for batch in reader.iter_batches(rows, [index], names):
                yield batch.select(names)


def _arrow_batches(file: Path, chosen: list[str] | None) -> Iterator[Any]:
    import pyarrow

    with pyarrow.memory_map(str(file)) as source:
        is_stream = source.read(6) != b"ARROW1"
        source.seek(0)
        reader = (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(source)
        names = _columns_to_read(reader.schema, chosen)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        for batch in batches:
            yield batch.select(names)


def _csv_batches(file: Path, chosen: list[str] | None) -> Iterator[Any]:
    for index, batch in enumerate(text_batches(file)):
        if index == 0 and chosen is not None:
            _checked_choice(batch.schema, chosen)
        yield batch if chosen is None else batch.select(chosen)


def _batches(file: Path, chosen: list[str] | None) -> Iterator[Any]:
    is_csv = _CSV.fullmatch(file.name)
    read = _parquet_batches if _PARQUET.fullmatch(file.name) else _arrow_batches
    batches = (_csv_batches if is_csv else read)(file, chosen)
    features = _without_text(batches) if chosen is None else batches
    return as_numbers(features) if is_csv else features


def _spill_folder(spill_dir: _Path | None) -> _Path:
    if spill_dir is not None:
        return spill_dir
    folders = [f for f in (os.environ.get("TMPDIR"), "/var/tmp") if f and os.access(f, os.W_OK)]
    return next((f for f in folders if not spills_to_memory(f)), tempfile.gettempdir())


class _Spool:
    """Collects batches in a file that has no name. The first sets the columns and the type."""

    def __init__(self, file: io.BufferedRandom) -> None:
        self._file = file
        self._columns: list[str] = []
        self._names: list[str] = []
        self._dtype: np.dtype[Any] = np.dtype(np.float64)
        self._rows = 0

    def pieces(self, batches: Iterable[Any]) -> Iterator[NDArray[Any]]:
        """One table's rows, a few at a time, as they are to be written."""
        first_row = 0
        for batch in batches:
            start = 0
            while start < len(batch):
                # The first row alone tells how wide they all are.
                piece = batch.slice(
                    start, max(1, _BATCH_VALUES // len(self._names)) if self._names else 1
                )
                yield self._matrix(piece, first_row + start)
                start += len(piece)
            first_row += len(batch)

    def write(self, matrix: NDArray[Any]) -> None:
        self._file.write(matrix.data)
        self._rows += len(matrix)

    def rows(self) -> Rows:
        if self._rows == 0:
            raise BadInput("X has no rows")
        self._file.flush()
        shape = self._rows, len(self._names)
        rows = from_array(np.memmap(self._file, self._dtype, "r", shape=shape))
        if self._names != [str(index) for index in range(shape[1])]:
            rows.names = self._names
        return rows

    def _matrix(self, batch: Any, first_row: int) -> NDArray[Any]:
        columns = self._columns = self._columns or batch.column_names
        if sorted(batch.column_names) != sorted(columns):
            raise BadInput(f"the columns are {batch.column_names}, but before were {columns}")
        if len(columns) == 1 and is_arrow_list(batch.schema[0].type):
            matrix = arrow_lists(columns[0], batch[0], first_row, len(self._names))
            names = self._names or element_names(columns[0], matrix.shape[1])
        else:
            matrix = np.column_stack([arrow_column(name, batch[name])[0] for name in columns])
            names = columns
        if not np.isfinite(matrix).all():
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            raise BadInput(
                f"row {first_row + row} (counted from 0) of column {names[column]!r} is missing, "
                "NaN or infinite"
            )
        if not self._names:
            self._names, self._dtype = names, stored_type(matrix.dtype)
        if matrix.shape[1] != len(self._names) or not np.can_cast(matrix.dtype, self._dtype):
            raise BadInput(
                f"the rows are {matrix.shape[1]} x {matrix.dtype}, "
                f"but before were {len(self._names)} x {self._dtype}"
            )
        return np.ascontiguousarray(matrix, self._dtype)


def _naming_errors(file: Path, pieces: Iterator[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    from pyarrow import ArrowException

    try:
        yield from pieces
    except BadInput as error:
        raise BadInput(f"'{file}': {error}. {_CHOOSE}") from error
    except OSError as error:
        # pyarrow also reports damaged contents in this way, but with no number.
        raise (IoError if error.errno else BadInput)(f"'{file}' cannot be read: {error}") from error
    except MemoryError:
        raise
    except (ArrowException, ValueError) as error:
        raise BadInput(f"'{file}' cannot be read: {error}") from error


def from_table_files(files: list[Path], chosen: list[str] | None, spill_dir: _Path | None) -> Rows:
    if not find_spec("pyarrow"):
        raise ImportError(f"reading '{files[0]}' needs pyarrow: pip install 'tilemeans[files]'")
    folder = _spill_folder(spill_dir)
    try:
        with tempfile.TemporaryFile(dir=folder) as decoded:
            spool = _Spool(decoded)
            for file in files:
                for matrix in _naming_errors(file, spool.pieces(_batches(file, chosen))):
                    spool.write(matrix)
            return spool.rows()
    except IoError:
        raise
    except OSError as error:
        raise IoError(
            f"cannot keep the decoded rows in '{folder}': {error.strerror}; "
            "choose another spill_dir"
        ) from error
