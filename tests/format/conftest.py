import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The folder that `write_fixture.py` describes. Copy its lake before changing it."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder
