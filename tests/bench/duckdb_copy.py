"""Converts JSON lines to Parquet on one thread, and prints the rows, and the CPU and wall time of that alone.

Usage: duckdb_copy.py JSON PARQUET
"""

import json
import sys
import time

import duckdb

ATTRIBUTES = ["area", "uid", "app_v", "event_type", "device_id", "os_type", "channel", "language", "brand"]
COLUMNS = {
    "app_active": "STRUCT(name TEXT, json STRUCT(entry TEXT, action TEXT, error_code TEXT), time BIGINT)",
    "attr": f"STRUCT({', '.join(f'{name} TEXT' for name in ATTRIBUTES)})",
}

source, target = sys.argv[1:]
database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
cpu, wall = time.process_time(), time.perf_counter()
database.read_json(source, format="newline_delimited", columns=COLUMNS).write_parquet(target, compression="zstd")
cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
[(rows,)] = database.read_parquet(target).aggregate("count(app_active.time)").fetchall()
print(json.dumps({"rows": rows, "cpu": cpu, "wall": wall}))
