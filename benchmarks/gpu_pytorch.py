"""PyTorch training on a GPU in true float32, with its data there: eager, or as a captured graph."""

from collections.abc import Callable

import torch
from torch import nn

from .nets.contestants import pytorch
from .nets.job import LEARNING_RATE, Job
from .timing import Repeatable

Step = Callable[[torch.Tensor], None]  # trains on the rows with these indices


def _captured(step: Step, rows: torch.Tensor) -> Step:
    side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):  # cuDNN chooses its algorithms, and Adam makes its state
            step(rows)
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(graph):
        step(rows)

    def replay(batch: torch.Tensor) -> None:
        rows.copy_(batch)
        graph.replay()

    return replay


class Runner(pytorch.Runner):
    def __init__(self, job: Job, captured: bool, channels_last: bool = False, device: str = "cuda") -> None:
        super().__init__(job, channels_last)
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        self.captured, self.device = captured, device

    def trainer(self) -> Repeatable:
        (events, labels), batch = self.job.training_set(), self.job.batch
        x = self._arranged(torch.from_numpy(events).to(self.device))
        y = torch.from_numpy(labels[:, None]).to(x)
        model = self._arranged(self.model.to(self.device))
        optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True, capturable=self.captured)

        def step(rows: torch.Tensor) -> None:
            logits = model(self._arranged(x.index_select(0, rows)))
            nn.functional.binary_cross_entropy_with_logits(logits, y.index_select(0, rows)).backward()
            optimizer.step()
            optimizer.zero_grad()

        advance = _captured(step, torch.arange(batch, device=self.device)) if self.captured else step
        self._step = step  # whose data and optimizer a graph knows only by address

        def train(epochs: int) -> None:
            for _ in range(epochs):
                for rows in torch.randperm(len(x), device=self.device).split(batch):
                    advance(rows)
            next(model.parameters()).sum().item()  # waits for the device

        return train
