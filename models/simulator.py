"""The simulated user: a chat model asked to write the user's next message."""

from collections.abc import Sequence

from ..text.render import Renderer
from .interfaces import Completion, Generator, SimulationRequest, TurnRequest

# Put as a further turn of the conversation, which even a very small model follows.
INSTRUCTION = (
    "Now play me, the user. Write the one short message that I would send next, "
    "such as a follow-up question. Give only that message."
)


class LocalSimulator:
    def __init__(self, generator: Generator, renderer: Renderer) -> None:
        self._generator, self._renderer = generator, renderer

    def simulate(self, requests: Sequence[SimulationRequest]) -> list[Completion]:
        prompts = (self._renderer.prompt([request.u1, request.a1, INSTRUCTION]) for request in requests)
        return self._generator.generate(
            [TurnRequest(p.token_ids, request.seed) for p, request in zip(prompts, requests, strict=True)]
        )
