"""Reads Parquet rows as JSON records."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow
import pyarrow.compute
import pyarrow.parquet
from pyarrow import types

from stream_gate.corpus.readers.rows import (
    Row,
    build_unreadable_error,
    convert_to_string,
    encode_record,
)

_MAX_BATCH_ROWS, _BATCH_BYTES = 128, 4 * 2**20


def read_parquet(stream: BinaryIO, origin: str, text_field: str) -> Iterator[Row]:
    """Yield each row of `stream` as a JSON record.

    Timestamps are converted to ISO 8601, decimals to strings, and binary values to base64.
    """
    row_number = 0
    try:
        file = pyarrow.parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        for batch in _iter_batches(file):
            converted_batch = pyarrow.record_batch(
                list(map(_convert_array, batch.columns)), batch.schema.names
            )
            for json_object in converted_batch.to_pylist(maps_as_pydicts="lossy"):
                # Some writers store text as binary. The record decoder detects invalid UTF-8.
                if isinstance(text := json_object.get(text_field), bytes):
                    json_object[text_field] = text.decode(errors="surrogateescape")
                row_number += 1
                yield Row(encode_record(json_object), origin, "row", row_number)
    except (pyarrow.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise build_unreadable_error(
            f"{origin} as Parquet, after row {row_number}: {error}"
        ) from error


def _iter_batches(file: pyarrow.parquet.ParquetFile) -> Iterator[pyarrow.RecordBatch]:
    """Yield the rows of `file` in batches of about `_BATCH_BYTES`.

    A row group's metadata understates the size of dictionary-encoded values, so the size of each
    batch also limits the next one.
    """
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        max_rows = min(
            _MAX_BATCH_ROWS, _BATCH_BYTES * group.num_rows // (group.total_byte_size + 1)
        )
        for batch in file.iter_batches(1, [index], use_threads=False):
            max_rows_by_size = _BATCH_BYTES * len(batch) // (batch.nbytes + 1)
            file.reader.set_batch_size(max(min(max_rows, max_rows_by_size, 4 * len(batch)), 1))
            yield batch


def _convert_array(array: pyarrow.Array, *, is_nested: bool = False) -> pyarrow.Array:
    """Convert the nanosecond times and the map keys in `array` to types that JSON can encode.

    pandas writes nanoseconds by default, which Python's `datetime` cannot represent. JSON keys must
    be strings.
    """
    data_type = array.type
    is_nanosecond = getattr(data_type, "unit", None) == "ns"
    if types.is_timestamp(data_type) and (is_nanosecond or not is_nested):
        return pyarrow.compute.replace_substring(array.cast("string"), " ", "T")
    if is_nanosecond:
        return array.cast("string" if types.is_time(data_type) else "duration[us]", safe=False)
    if not data_type.num_fields:
        return array
    null_mask = array.is_null()
    if types.is_struct(data_type):
        children = [_convert_array(child, is_nested=True) for child in array.flatten()]
        return pyarrow.StructArray.from_arrays(children, data_type.names, mask=null_mask)
    if types.is_map(data_type):
        keys, items = (_convert_array(child, is_nested=True) for child in (array.keys, array.items))
        string_keys = pyarrow.array(map(convert_to_string, keys.to_pylist()), "string")
        return pyarrow.MapArray.from_arrays(array.offsets, string_keys, items, mask=null_mask)
    list_array = array.cast(pyarrow.large_list(data_type.value_type))
    values = _convert_array(list_array.values, is_nested=True)
    return pyarrow.LargeListArray.from_arrays(list_array.offsets, values, mask=null_mask)
