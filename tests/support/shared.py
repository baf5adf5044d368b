"""The data folder beside the checkout, which is not part of the project."""

import os
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"

# In CI a missing folder must fail the test rather than skip it.
needs_shared = pytest.mark.skipif(
    not SHARED.is_dir() and not os.environ.get("CI"), reason="needs the ../shared data folder"
)
