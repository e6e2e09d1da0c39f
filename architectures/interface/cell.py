"""The recurrent cells, as values."""

from enum import Enum


class Cell(Enum):
    """How one step turns the state h and the projected input p into the next state.

    With s = h @ w.T + bias, and p and s cut into equal blocks in PyTorch's gate order:

    TANH, RELU   h' = f(p + s). Nothing is saved.
    LSTM         i, f, o = sigmoid(p + s), g = tanh(p + s), in the order i f g o;
                 c' = f c + i g; h' = o tanh(c'). Saved: i f g o c'.
    GRU          r, z = sigmoid(p + s); q = s_n; n = tanh(p_n + r q); h' = (1 - z) n + z h.
                 Saved: r z n q.
    GRU_RESET_BEFORE   as GRU, but q = r h and n = tanh(p_n + q @ w_n.T + bias_n).
    """

    TANH = "tanh"
    RELU = "relu"
    LSTM = "lstm"
    GRU = "gru"
    GRU_RESET_BEFORE = "gru_reset_before"

    @property
    def gates(self) -> int:
        """Blocks of `units` columns in the projected input."""
        return {"tanh": 1, "relu": 1, "lstm": 4}.get(self.value, 3)

    @property
    def saved(self) -> int:
        """Blocks of `units` columns that each step saves for the backward pass."""
        return {"tanh": 0, "relu": 0, "lstm": 5}.get(self.value, 4)
