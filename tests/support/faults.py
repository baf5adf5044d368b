"""Planting faults in a lake."""

from deltalake import write_deltalake

from speaker_lattice import Lake
from speaker_lattice.storage.catalogue import TABLES


def changed(table, columns):
    return {table: f"select * replace ({columns}) from {table}"}


def rewrite(root, queries):
    for name, query in queries.items():
        schema = TABLES[name].schema
        rows = Lake(root).sql(f"from {name} where false union all by name ({query})").to_arrow()
        write_deltalake(root / name, rows.cast(schema), mode="overwrite")
