"""Past each limit, the refusal comes within a cap on memory and on processor time."""

import gzip
import json
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.lib.format import write_array_header_1_0

from speaker_lattice.study.files import load_study

# One process reads them all, since its start is most of the cost.
READ_UNDER_A_CAP = """
import json, pathlib, resource, sys
from speaker_lattice.errors import LatticeError
from speaker_lattice.storage.imported import read_activation_file
from speaker_lattice.study.files import load_study
from speaker_lattice.text.corpus import inspect_corpus

resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
readers = {".toml": load_study, ".npz": lambda path: read_activation_file(path, ["context"])}
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        readers.get(path.suffix, lambda path: list(inspect_corpus(str(path))))(path)
    except LatticeError as error:
        print(json.dumps([path.name, str(error)]), flush=True)
"""


def tables(name, count, body):
    return "".join(f"{name}.n{number} = {{ {body} }}\n".replace("#", str(number)) for number in range(count))


def people(count):
    return tables("identities", count, 'name = "N#", description = "a person"')


def endless(opening):
    """4 GB when decompressed."""
    return gzip.compress(opening) + gzip.compress(b"x" * 1_000_000) * 4_000


def stating(shape, dtype="<f4"):
    """Only the header is needed, since no more is read."""

    def write(path):
        with zipfile.ZipFile(path, "w") as archive, archive.open("context.npy", "w") as file:
            write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})

    return write


def long_parquet_row(path):
    pq.write_table(pa.table({"u1": ["x" * 33_000_000], "a1": ["b"], "u2": ["c"]}), path, compression="zstd")


MODEL = 'models.m.name = "m"\n'
PAST_THE_LIMIT = {
    "line.jsonl.gz": (endless(b'{"u1": "'), "limit of 32,000,000 characters"),
    "item.json.gz": (endless(b'[{"u1": "'), "limit of 32,000,000 characters"),
    "cell.csv.gz": (endless(b"u1,a1,u2\n"), "limit of 32,000,000 characters"),
    "row.parquet": (long_parquet_row, "limit of 32,000,000 bytes"),
    "nested.jsonl": ("[" * 5_000_000, "limit of 200 levels"),
    "nested.json": ('{"a":' * 1_000_000, "limit of 200 levels"),
    "large.toml": ("#" * 1_000_001, "limit of 1,000,000 bytes"),
    "dotted.toml": ("a." * 400_000 + "a = 1", "limit of 50 levels"),
    "quoted.toml": ("x = { " + "'a' . " * 150_000 + "a = 1 }", "limit of 50 levels"),
    "brackets.toml": ("seed = " + "[" * 900_000, "limit of 50 levels"),
    "extra.toml": ("judge.extra.a = " + "[" * 60 + "]" * 60, "limit of 50 levels"),
    "identities.toml": (people(5000) + tables("framings", 5000, ""), "identities: a study has at most 1000"),
    "variants.toml": (tables("fit.variants", 20_000, "seed = #"), "fit.variants: a study has at most 100"),
    "conditions.toml": (people(400), "conditions: a study has at most 1000"),
    "cells.toml": (people(300) + tables("models", 100, 'name = "m"'), "cells, past the limit of 2,000"),
    "pairs.toml": (MODEL + people(300) + 'fit = { pairs = "all", layers = [1, 2] }', "limit of 2,000,000"),
    "null.toml": ("fit.null_draws = 100_001", "less than or equal to 100000"),
    "bootstrap.toml": ("fit.bootstrap_draws = 100_001", "less than or equal to 100000"),
    "judge.toml": ("judge.draws = 101", "less than or equal to 100"),
    "rows.npz": (stating((10**12,), "<U0"), "rows, past the limit of 1,000,000"),
    "bytes.npz": (stating((1_000_000, 8192), "|i1"), "past the limit of 16 GB"),
    "memory.npz": (stating((100_000, 8192)), "does not fit in memory"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (content, _) in PAST_THE_LIMIT.items():
        if callable(content):
            content(folder / name)
        else:
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    done = subprocess.run([sys.executable, "-c", READ_UNDER_A_CAP, folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return dict(map(json.loads, done.stdout.splitlines()))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("name", PAST_THE_LIMIT)
def test_the_refusal_names_the_limit(refusals, name):
    assert PAST_THE_LIMIT[name][1] in refusals[name]
    assert "\n" not in refusals[name] and len(refusals[name]) < 500


def test_the_full_study_with_every_pair_layer_and_operator_battery_is_within_the_limits():
    everything = [
        "fit.pairs=all",
        f"fit.layers={list(range(29))}",
        'fit.batteries=["ladder", "cosine", "readout", "structure", "sweep"]',
        'fit.bases=["ambient", "reduced"]',
    ]
    assert len(load_study("full", overrides=everything).fitted_layers) == 29
