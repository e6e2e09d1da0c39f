"""The course of one training, and the rule that ends it early."""

from dataclasses import dataclass

from .. import checks


class History(dict[str, list[float]]):
    """Each epoch's "loss" and "validation_loss". The second is empty without a validation set.

    With early stopping, `best_epoch` counts from 1, and is 0 if no epoch beat the starting weights.
    """

    def __init__(self) -> None:
        super().__init__(loss=[], validation_loss=[])
        self.best_epoch: int | None = None
        self.best_loss: float | None = None
        self.stopped_early = False

    @property
    def epochs(self) -> int:
        return len(self["loss"])


@dataclass(frozen=True)
class EarlyStopping:
    """Stop after `patience` epochs that fail to lower the validation loss by more than `min_delta`.

    However training ends, the net goes back to its best epoch's whole state. The loss is judged after every
    `every` epochs and after the last. With `from_start`, the starting weights compete too.
    """

    patience: int = 10
    min_delta: float = 0.0
    every: int = 1
    from_start: bool = False

    def __post_init__(self) -> None:
        vars(self).update(
            patience=checks.whole("patience", self.patience, 0),
            min_delta=checks.not_negative("min_delta", self.min_delta),
            every=checks.whole("every", self.every),
            from_start=checks.flag("from_start", self.from_start),
        )

    def judge(self, history: History, loss: float, last: bool) -> bool:
        """Note the latest epoch's loss in `history`, and say whether it is the new best."""
        if history.epochs % self.every and not last:
            return False
        if history.best_loss is None or loss < history.best_loss - self.min_delta:
            history.best_epoch, history.best_loss = history.epochs, loss
            return True
        history.stopped_early = history.epochs - (history.best_epoch or 0) >= self.patience
        return False
