"""The progress bar."""

import sys
import threading

from tqdm import tqdm

from .history import History


class ProgressBar(tqdm):
    """One bar over all the epochs' samples, on standard error."""

    monitor_interval = 0  # tqdm would otherwise leave a thread behind

    def __init__(self, history: History, epochs: int, rows: int) -> None:
        self.set_lock(threading.RLock())  # tqdm's own is shared with forked processes
        self.history, self.epochs = history, epochs
        super().__init__(
            total=epochs * rows,
            initial=min(history.epochs, epochs) * rows,
            desc=self._title(),
            unit=" samples",
            unit_scale=True,
            mininterval=0.1 if sys.stderr.isatty() else 10,  # a batch job's log keeps every line
            miniters=1,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}, {rate_fmt}{postfix}",
        )

    def _title(self) -> str:
        return f"epoch {self.history.epochs}/{self.epochs}"

    def end_epoch(self) -> None:
        losses = (
            f"{name.replace('_', ' ')} {values[-1]:.4g}" for name, values in self.history.items() if values
        )
        self.set_description_str(self._title(), refresh=False)
        self.set_postfix_str(", ".join(losses), refresh=False)
