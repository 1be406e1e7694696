"""Arrow records, as producers write them."""

import pyarrow as pa


def as_stream(table, rows_a_batch=None, **options):
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(**options)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table, rows_a_batch)
    return sink.getvalue().to_pybytes()


def of_rows(rows, **options):
    return as_stream(pa.Table.from_pylist(list(rows)), **options)


def as_table(value):
    return pa.ipc.open_stream(value).read_all()
