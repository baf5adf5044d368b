"""How often a prediction picks its own target out of the fold's test rows."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .linalg import centre

Metric = Literal["euclidean", "cosine"]

CHUNK_ROWS = 512
TIE_TOLERANCE = 1e-10  # relative; equal rows can differ by rounding after a matrix product


@dataclass(frozen=True)
class Retrieval:
    predictor: str
    metric: Metric
    accuracy_1: float
    accuracy_5: float
    accuracy_10: float
    chance_1: float
    chance_5: float
    chance_10: float
    median_rank: float


class Retriever:
    """Collects ranks over the folds."""

    def __init__(self) -> None:
        self._ranks: defaultdict[tuple[str, Metric], list[Tensor]] = defaultdict(list)

    def add(self, predictions: dict[str, Tensor], truth: Tensor) -> None:
        """One fold's predictions and true rows, each (test rows, d)."""
        queries = torch.stack(list(predictions.values()))
        candidates, mean = centre(truth)
        euclidean = _ranks(queries - mean, candidates, candidates.square().sum(1) / 2)
        # Neither a query's length nor a shift common to all candidates changes its order of cosines.
        cosine = _ranks(queries, centre(normalize(truth, dim=1, eps=1e-300))[0], 0.0)
        for index, name in enumerate(predictions):
            self._ranks[name, "euclidean"].append(euclidean[index])
            self._ranks[name, "cosine"].append(cosine[index])

    def summary(self) -> tuple[Retrieval, ...]:
        return tuple(_summarise(name, metric, folds) for (name, metric), folds in self._ranks.items())


def _ranks(queries: Tensor, candidates: Tensor, penalty: Tensor | float) -> Tensor:
    """The true row's rank (predictors, m), from 1. It comes last among its ties."""
    ranks = []
    for start in range(0, len(candidates), CHUNK_ROWS):
        scores = queries[:, start : start + CHUNK_ROWS] @ candidates.T - penalty
        bar = scores.diagonal(start, 1, 2) - TIE_TOLERANCE * scores.abs().amax(2)
        ranks.append((scores >= bar[..., None]).sum(2))
    return torch.cat(ranks, dim=1)


def _summarise(predictor: str, metric: Metric, folds: list[Tensor]) -> Retrieval:
    ranks = torch.cat(folds).cpu().numpy()

    def accuracy(k: int) -> float:
        return float((ranks <= k).mean())

    def chance(k: int) -> float:
        return sum(min(k, len(fold)) for fold in folds) / len(ranks)

    return Retrieval(
        predictor=predictor,
        metric=metric,
        accuracy_1=accuracy(1),
        accuracy_5=accuracy(5),
        accuracy_10=accuracy(10),
        chance_1=chance(1),
        chance_5=chance(5),
        chance_10=chance(10),
        median_rank=float(np.median(ranks)),
    )
