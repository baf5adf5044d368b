"""Generation with transformers. The loop is our own, so a model's generation defaults play no part."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from ..study.model_settings import Sampling
from .interfaces import Completion, TurnRequest, trim_at_stop


class LocalGenerator:
    def __init__(
        self,
        model: Any,
        decode: Callable[[list[int]], str],
        stop_ids: Collection[int],
        sampling: Sampling,
        batch_size: int,
    ) -> None:
        self._model, self._decode, self._stop_ids = model, decode, stop_ids
        self._sampling, self._batch_size = sampling, batch_size

    def generate(self, requests: Sequence[TurnRequest]) -> list[Completion]:
        order = sorted(range(len(requests)), key=lambda index: len(requests[index].token_ids))
        completions: dict[int, Completion] = {}
        for start in range(0, len(order), self._batch_size):
            batch = order[start : start + self._batch_size]
            completions |= zip(batch, self._generate_batch([requests[i] for i in batch]), strict=True)
        return [completions[index] for index in range(len(requests))]

    @torch.inference_mode()
    def _generate_batch(self, requests: Sequence[TurnRequest]) -> list[Completion]:
        device = self._model.device
        width = max(len(request.token_ids) for request in requests)
        padding = [width - len(request.token_ids) for request in requests]
        tokens = torch.tensor([[0] * pad + [*r.token_ids] for pad, r in zip(padding, requests, strict=True)])
        mask = (torch.arange(width) >= torch.tensor(padding)[:, None]).long().to(device)
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        sources = [torch.Generator(device).manual_seed(request.seed) for request in requests]

        sampled: list[list[int]] = [[] for _ in requests]
        finished: dict[int, Completion] = {}
        active, cache = list(range(len(requests))), {}
        while True:
            output = self._model(
                input_ids=tokens.to(device),
                attention_mask=mask,
                position_ids=positions,
                use_cache=True,
                logits_to_keep=1,
                **cache,
            )
            chosen = sample_tokens(output.logits[:, -1], [sources[row] for row in active], self._sampling)
            for row, token in zip(active, chosen.tolist(), strict=True):
                sampled[row].append(token)
                if completion := self._finish(sampled[row], requests[row].stop_strings):
                    finished[row] = completion
            going = [place for place, row in enumerate(active) if row not in finished]
            if not going:
                return [finished[row] for row in range(len(requests))]
            if len(going) < len(active):
                output.cache.reorder_cache(torch.tensor(going, device=device))
            active, cache = [active[place] for place in going], {"cache": output.cache}
            tokens, positions = chosen[going, None], positions[going, -1:] + 1
            mask = torch.nn.functional.pad(mask[going], (0, 1), value=1)

    def _finish(self, tokens: list[int], stop_strings: Sequence[str]) -> Completion | None:
        # A stop string has no more tokens than bytes, so only the tail needs decoding.
        tail = tokens[-max((len(stop.encode()) for stop in stop_strings), default=1) :]
        if tokens[-1] in self._stop_ids:
            reason, turn = "stop_token", tokens[:-1]
        elif any(stop in self._decode(tail) for stop in stop_strings):
            reason, turn = "stop_string", tokens
        elif len(tokens) >= self._sampling.max_new_tokens:
            reason, turn = "length", tokens
        else:
            return None
        return Completion(trim_at_stop(self._decode(turn), stop_strings), reason, len(tokens))


def sample_tokens(
    logits: torch.Tensor, sources: Sequence[torch.Generator], sampling: Sampling
) -> torch.Tensor:
    """One token per row of `logits` (rows, vocabulary), by nucleus sampling from that row's own generator.

    A draw from the whole distribution is repeated until it lands in the nucleus. That is exact, and
    avoids sorting the vocabulary, which on a CPU costs more than a small model's forward pass.
    """
    if sampling.temperature == 0:
        return logits.argmax(dim=1)
    probabilities = (logits.float() / sampling.temperature).softmax(dim=1)
    chosen = torch.zeros(len(sources), dtype=torch.long, device=logits.device)
    pending = list(range(len(sources)))
    while pending:
        rows = probabilities[pending]
        noise = torch.empty_like(rows)
        for place, row in enumerate(pending):
            noise[place].uniform_(generator=sources[row])
        # A race of exponential clocks: unlike a cumulative sum, rounding in the logits rarely changes it.
        drawn = (rows / noise.log_().neg_()).argmax(dim=1)
        chosen[pending] = drawn
        mass_above = (rows * (rows > rows.gather(1, drawn[:, None]))).sum(dim=1)
        outside = (mass_above >= sampling.top_p).tolist()
        pending = [row for row, again in zip(pending, outside, strict=True) if again]
    return chosen
