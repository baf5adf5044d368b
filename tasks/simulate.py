"""Writing a shard of the simulated user's turns."""

import polars as pl
import pyarrow as pa

from ..models.backends import generator_for
from ..models.interfaces import SimulationRequest, Simulator
from ..models.lineup import Lineup
from ..models.simulator import LocalSimulator
from .base import shard_task
from .generate import completion_rows


@shard_task("simulate users")
def simulate_shard(lineup: Lineup, shard: pl.DataFrame) -> pa.Table:
    """`shard` has key, u1, a1 and sampling_seed."""
    alias = lineup.study.simulator_model
    simulator: Simulator = LocalSimulator(generator_for(lineup, alias), lineup.simulator_renderer)
    requests = [SimulationRequest(*row) for row in shard.select("u1", "a1", "sampling_seed").iter_rows()]
    return completion_rows(shard, lineup.checkpoints[alias].name, simulator.simulate(requests))
