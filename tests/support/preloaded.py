"""Everything that a run imports, so that a process forked from here starts at once."""

import gc
from importlib import import_module

from transformers.conversion_mapping import get_checkpoint_conversion_mapping

from speaker_lattice.expectations.evaluator import great_expectations
from support.shortcuts import skip_unobservable_work

for _name in (
    "speaker_lattice.cli.main",
    "speaker_lattice.cli.summary",
    "speaker_lattice.flows.study",
    "speaker_lattice.flows.prefect_executor",
    "speaker_lattice.flows.dask_workers",
    "prefect.flow_engine",
    "transformers.models.llama.modeling_llama",
):
    import_module(_name)
skip_unobservable_work()
great_expectations()
get_checkpoint_conversion_mapping("llama")  # a second of compiling patterns, at the first load of a model
gc.freeze()
