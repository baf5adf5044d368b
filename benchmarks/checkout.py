"""Importing this makes the checkout importable as `speaker_lattice`, so a bare host installs nothing."""

import importlib.util
import sys
from pathlib import Path

if "speaker_lattice" not in sys.modules:
    _spec = importlib.util.spec_from_file_location(
        "speaker_lattice", Path(__file__).parents[1] / "__init__.py"
    )
    assert _spec and _spec.loader
    sys.modules["speaker_lattice"] = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(sys.modules["speaker_lattice"])
