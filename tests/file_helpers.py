"""The command's readers and writers without the training between them."""

import duckdb

from ttita_sql.cli import formats
from ttita_sql.cli.flags import FILE_FLAGS, TRAINING_FLAGS

NO_FLAGS = dict.fromkeys(flag.name for flag in [*FILE_FLAGS, *TRAINING_FLAGS])


def read(path, **flags):
    """The rows that a model would see, as dictionaries."""
    with duckdb.connect() as con:
        formats.read_file(con, path, NO_FLAGS | flags)
        return con.table(formats.SOURCE).to_arrow_table().to_pylist()


def convert(source, output, fills=None, **flags):
    """`fills` has an SQL value for the gaps of some columns."""
    with duckdb.connect() as con:
        file = formats.read_file(con, source, NO_FLAGS | flags)
        formats.check_writable(con, file, output, 1)
        con.execute(f"CREATE TEMP TABLE {formats.FILLED} AS FROM {file.rows_to_fill}")
        for name, value in (fills or {}).items():
            con.execute(f'UPDATE {formats.FILLED} SET "{name}" = {value} WHERE "{name}" IS NULL')
        formats.restore_aside(con, file, None)
        formats.write_file(con, file, output)
    return output
