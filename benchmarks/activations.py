"""Made-up activations whose variances fall as 1 / rank, around a topic that all cells share."""

import torch
from torch import Tensor

Arrays = tuple[Tensor, Tensor, Tensor, Tensor]  # x_S, y_S, x_T, y_T


class Activations:
    """Each call draws new noise and a new mean. Arrays are (n, d) float32 on the CPU."""

    def __init__(self, n: int, d: int) -> None:
        self.ids = [f"c{row:07d}" for row in range(n)]
        self._source, self._spread = torch.Generator().manual_seed(0), torch.arange(1, d + 1) ** -0.5
        self._topic = self._draw(n)
        self._answer = self._topic @ self._draw(d) / self._spread.norm()

    def context(self) -> Tensor:
        return self._around(self._topic)

    def answer(self) -> Tensor:
        return self._around(self._answer)

    def pair(self) -> list[Arrays]:
        """A pair's four units: two arms, two directions."""
        y_a, y_b = self.answer(), self.answer()
        arms = [(self.context(), self.context()) for _ in range(2)]
        return [unit for x_a, x_b in arms for unit in ((x_a, y_a, x_b, y_b), (x_b, y_b, x_a, y_a))]

    def _draw(self, rows: int) -> Tensor:
        return torch.randn(rows, len(self._spread), generator=self._source) * self._spread

    def _around(self, signal: Tensor) -> Tensor:
        return signal + 0.5 * self._draw(len(signal)) + self._draw(1)
