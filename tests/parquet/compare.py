"""Checks that pyarrow and DuckDB find in Parquet files what Python finds in the events.

Usage: compare.py EVENTS (FILE READERS CODEC)...
"""

import base64
import json
import math
import struct
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

TYPES = {
    "flag": "bool",
    "tiny": "int8",
    "small": "int16",
    "medium": "int32",
    "big": "int64",
    "single": "float",
    "wide": "double",
    "huge": "decimal128(38, 10)",
    "word": "string",
    "blob": "binary",
}


def expected(value, kind):
    if value is None:
        return None
    if pa.types.is_struct(kind):
        return {field.name: expected(value.get(field.name), field.type) for field in kind}
    if pa.types.is_map(kind):
        return [(expected(key, kind.key_type), expected(item, kind.item_type)) for key, item in value.items()]
    if pa.types.is_list(kind):
        return [expected(item, kind.value_type) for item in value]
    if pa.types.is_float32(kind):
        return struct.unpack("f", struct.pack("f", float(value)))[0]
    for is_kind, convert in [
        (pa.types.is_float64, float),
        (pa.types.is_integer, int),
        (pa.types.is_decimal, Decimal),
        (pa.types.is_binary, base64.b64decode),
        (pa.types.is_date, date.fromisoformat),
        (pa.types.is_timestamp, datetime.fromisoformat),
    ]:
        if is_kind(kind):
            return convert(value)
    return value


def comparable(value):
    if isinstance(value, dict):
        return {name: comparable(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [comparable(item) for item in value]
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    if isinstance(value, float):
        return "NaN" if math.isnan(value) else value.hex()
    return value


def check(events, file, readers, codec):
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("SET TimeZone = 'UTC'")
    tables = {
        "pyarrow": pq.read_table(file, coerce_int96_timestamp_unit="us"),
        "DuckDB": pa.table(database.read_parquet(file)),
    }
    for reader, table in tables.items():
        assert {name: str(table.schema.field(name).type) for name in TYPES} == TYPES, (reader, table.schema)
        assert pa.types.is_timestamp(table.schema.field("moment").type), reader
        assert pa.types.is_date(table.schema.field("day").type) == (readers == "current"), reader
        for event, row in zip(events, table.to_pylist(), strict=True):
            for name, value in expected(event, pa.struct(table.schema)).items():
                assert comparable(row[name]) == comparable(value), (reader, readers, name, row[name], value)
    # A wrong minimum or maximum would make a reader skip the row group.
    for name, value in [("huge", "-9999999999999999999999999999.9999999999"), ("cents", "99.99"), ("wide", "NaN")]:
        found = database.execute(f"SELECT count(*) FROM read_parquet(?) WHERE {name} = '{value}'", [file])
        assert found.fetchone() == (1,), name
    group = pq.read_metadata(file).row_group(0)
    word = next(group.column(at) for at in range(group.num_columns) if group.column(at).path_in_schema == "word")
    assert word.compression == {"none": "UNCOMPRESSED"}.get(codec, codec.upper()), word.compression
    assert word.is_stats_set == word.has_dictionary_page == (readers == "current"), word
    print(file, "is right")


def main():
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines()
    events = [json.loads(line, parse_float=Decimal) for line in lines]
    for at in range(2, len(sys.argv), 3):
        check(events, *sys.argv[at : at + 3])


main()
