import pytest

import dnn
from dnn import GRU, LSTM, RNN, BatchNorm, Conv, Dense, Flatten, MaxPool, Reshape
from dnn.formats.tmva import parse_layout

ONE = Dense(1)


@pytest.mark.parametrize(
    ("text", "shape", "layers"),
    [
        ("DENSE|64|TANH,DENSE|1|LINEAR", (7,), [Dense(64, "tanh"), ONE]),
        (
            "Layout=RELU|8, DENSE|GAUSS|4,\n 5,LINEAR,",
            (7,),
            [Dense(8, "relu"), Dense(4, "gauss"), Dense(5, "tanh"), ONE],
        ),
        ("dense|3|relu,Dense|2|Elu,0", (7,), [Dense(3, "relu"), Dense(2, "elu"), ONE]),
        (
            "(N+100)*2|SOFTSIGN,N/2|SYMMRELU,n^2|FTANH",
            (7,),
            [Dense(214, "softsign"), Dense(3, "symmetric_relu"), Dense(49, "tanh")],
        ),
        ("4,BNORM,BNORM|0.75|1e-3", (7,), [Dense(4, "tanh"), BatchNorm(-1, 1e-4), BatchNorm(0.25, 1e-3)]),
        (
            "CONV|4|3|2|1|2|1|0|RELU,BNORM,MAXPOOL|2|3|1|2,RESHAPE|FLAT,LINEAR",
            (2, 8, 8),
            [
                Conv(4, (3, 2), (1, 2), (1, 0), activation="relu"),
                BatchNorm(-1, 1e-4),
                MaxPool((2, 3), (1, 2)),
                Flatten(),
                ONE,
            ],
        ),
        (
            "CONV|2|1|3|1|1|0|0,1",
            (9,),
            [Reshape(1, 1, 9), Conv(2, (1, 3), (1, 1), (0, 0), activation="tanh"), Flatten(), ONE],
        ),
        ("RESHAPE|2|2|3,RESHAPE|1|1|12|FLAT", (12,), [Reshape(2, 2, 3), Flatten()]),
        ("RNN|4|3|5|0|1,LSTM|2|4|5,1", (5, 3), [RNN(4, True), LSTM(2), ONE]),
        ("GRU|4|3|5|0|1|1,GRU|2|4|5", (5, 1, 3), [Reshape(5, 3), GRU(4, True), GRU(2, reset_after=False)]),
        ("RNN|4|3|5|0|1,BNORM", (5, 3), [RNN(4, True), BatchNorm(-1, 1e-4, True), Flatten()]),
    ],
)
def test_layers(text, shape, layers):
    assert parse_layout(text, shape) == layers


def test_a_missing_width_is_the_number_of_outputs():
    assert parse_layout("LINEAR", (7,), 3) == [Dense(3)]
    with pytest.raises(ValueError, match="give it a width"):
        dnn.DeepNet("reference", (7,), "LINEAR", loss="softmax_cross_entropy")


@pytest.mark.parametrize(
    ("text", "loss", "activation"),
    [
        ("DENSE|1", "binary_cross_entropy", None),
        ("DENSE|1|SIGMOID", "binary_cross_entropy", None),
        ("DENSE|1|SIGMOID", "mean_squared_error", "sigmoid"),
    ],
)
def test_the_last_layer_does_not_confine_a_classifiers_scores(text, loss, activation):
    assert dnn.DeepNet("reference", (7,), text, loss=loss).layers == (Dense(1, activation),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DENSE|8|TANH,DENSE|8|RLEU", "layer 1.*'RLEU'; did you mean 'RELU'"),
        ("DENS|8|TANH", "did you mean 'DENSE'"),
        ("RESHAPE|FLATT", "did you mean 'FLAT'"),
        (" , ", "no layers"),
        ("DENSE|8|9", r"write it as DENSE\|width"),
        ("CONV|4|3|3|RELU", r"write it as CONV\|filters"),
        ("MAXPOOL|2|2|0|2", "at least 1"),
        ("MAXPOOL|9|9|1|1", "window spans 9"),
        ("RESHAPE|2|2|2", "12 values do not make"),
        ("DENSE|N-20", "comes to -8"),
        ("DENSE|N/0", "cannot compute"),
        ("DENSE|(N", "cannot compute"),
        ("BNORM|2", "at most 1"),
        ("LSTM|4|3|4|1", "state between events"),
        ("LSTM|4|4|3", "3 steps of 4 values"),
        ("GRU|4|3|4|0|2", "at most 1"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        parse_layout(text, (4, 3))
