"""The rows of a parquet file."""

from pathlib import Path
from typing import Any

from apieval.benchmarks.tables.table import require_within_limits
from apieval.core.cells import as_written
from apieval.errors import ApievalError
from apieval.files import LARGEST_INPUT_BYTES


def read_rows(path: Path) -> list[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
        repeated = _repeated_texts(metadata)
        with pyarrow.parquet.ParquetFile(path, metadata=metadata, read_dictionary=repeated) as file:
            return _rows(file, path, repeated)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        reason = str(error).partition("\n")[0]
        raise ApievalError(f"Cannot read {path} as parquet ({reason}). Check the path, or save it again.") from None


def _repeated_texts(metadata: Any) -> list[str]:
    """The columns that store a repeated text once. They are read that way, so that they can be measured unexpanded."""
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    return [
        metadata.schema.column(index).path
        for index in range(metadata.num_columns)
        if metadata.schema.column(index).physical_type == "BYTE_ARRAY"
        and all(group.column(index).has_dictionary_page for group in groups)
        and not any("DELTA" in name for group in groups for name in group.column(index).encodings)
    ]


def _rows(file: Any, path: Path, repeated: list[str]) -> list[dict[str, Any]]:
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    cells = sum(chunk.num_values for chunk in chunks)
    require_within_limits(
        path, rows=file.metadata.num_rows, cells=cells, size_bytes=sum(group.total_byte_size for group in groups)
    )
    names = file.schema_arrow.names
    if twice := [name for name in names if names.count(name) > 1]:
        raise ApievalError(f"{path}: two columns are named `{twice[0]}`. Rename one.")
    # Any other text is expanded as it is read, and each row may repeat all that its column stores.
    expanding = [
        chunk.total_uncompressed_size
        for chunk in chunks
        if chunk.physical_type.endswith("BYTE_ARRAY") and chunk.path_in_schema not in repeated
    ]
    batch_rows = min(2**16, max(4, LARGEST_INPUT_BYTES // max([1, *expanding])))
    rows: list[dict[str, Any]] = []
    size_bytes = 0
    for group in range(len(groups)):
        for batch in file.iter_batches(batch_rows, row_groups=[group], use_threads=False):
            size_bytes += sum(map(_expanded_bytes, batch.columns))
            require_within_limits(path, size_bytes=size_bytes)
            rows += (dict(zip(names, row, strict=True)) for row in zip(*map(_values, batch.columns), strict=True))
    return rows


def _expanded_bytes(column: Any) -> int:
    import pyarrow.compute

    if hasattr(column, "dictionary") and str(column.type.value_type).endswith(("string", "binary")):
        lengths = pyarrow.compute.binary_length(column.dictionary).take(column.indices)
        return int(pyarrow.compute.sum(lengths).as_py() or 0)
    if pyarrow.types.is_struct(column.type):
        return sum(map(_expanded_bytes, column.flatten()))
    return _expanded_bytes(column.values) if hasattr(column, "offsets") else int(column.nbytes)


def _values(column: Any) -> list[Any]:
    if hasattr(column, "dictionary"):
        # One object for each distinct value, however often it is repeated.
        distinct = _values(column.dictionary)
        return [None if index is None else distinct[index] for index in column.indices.to_pylist()]
    item = column.type
    while hasattr(item, "value_type"):
        item = item.value_type
    values: list[Any] = column.to_pylist()
    width_bytes = {"halffloat": 2, "float": 4}.get(str(item))
    return [as_written(value, width_bytes) for value in values] if width_bytes else values
