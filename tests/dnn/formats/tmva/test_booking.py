from dataclasses import replace

import numpy as np
import pytest

import dnn
from dnn.formats.tmva import Booking
from tests.dnn.formats.nets import assert_close
from tests.dnn.formats.tmva import cases

# As the C++ tutorials of ROOT 6.40 assemble them.
HEAD = "!H:V:ErrorStrategy=CROSSENTROPY:VarTransform={}:WeightInitialization=XAVIER"
IMAGE_STRATEGY = (
    ":TrainingStrategy=LearningRate=1e-3,Momentum=0.9,Repetitions=1,ConvergenceSteps=5,BatchSize=100,"
    "TestRepetitions=1,MaxEpochs=10,WeightDecay=1e-4,Regularization=None,Optimizer=ADAM,"
    "DropConfig=0.0+0.0+0.0+0.:Architecture=CPU"
)
TUTORIALS = {
    "higgs": (
        7,
        HEAD.format("G") + ":InputLayout=1|1|7:BatchLayout=1|128|7"
        ":Layout=DENSE|64|TANH,DENSE|64|TANH,DENSE|64|TANH,DENSE|64|TANH,DENSE|1|LINEAR"
        ":TrainingStrategy=LearningRate=1e-3,Momentum=0.9,ConvergenceSteps=10,BatchSize=128,"
        "TestRepetitions=1,MaxEpochs=30,WeightDecay=1e-4,Regularization=None,Optimizer=ADAM,"
        "ADAM_beta1=0.9,ADAM_beta2=0.999,ADAM_eps=1.E-7,DropConfig=0.0+0.0+0.0+0.:Architecture=CPU",
    ),
    "cnn": (
        256,
        HEAD.format("None") + ":InputLayout=1|16|16:Layout=CONV|10|3|3|1|1|1|1|RELU,BNORM,"
        "CONV|10|3|3|1|1|1|1|RELU,MAXPOOL|2|2|1|1,RESHAPE|FLAT,DENSE|100|RELU,DENSE|1|LINEAR"
        + IMAGE_STRATEGY,
    ),
    "cnn_dense": (
        256,
        HEAD.format("None") + ":Layout=DENSE|100|RELU,BNORM,DENSE|100|RELU,BNORM,DENSE|100|RELU,BNORM,"
        "DENSE|100|RELU,DENSE|1|LINEAR" + IMAGE_STRATEGY,
    ),
    **{
        cell: (
            300,
            HEAD.format("None") + "UNIFORM:ValidationSize=0.2:RandomSeed=1234:InputLayout=10|30"
            f":Layout={cell}|10|30|10|0|1,RESHAPE|FLAT,DENSE|64|TANH,LINEAR"
            ":TrainingStrategy=LearningRate=1e-3,Momentum=0.0,Repetitions=1,ConvergenceSteps=5,"
            "BatchSize=100,TestRepetitions=1,WeightDecay=1e-2,Regularization=None,MaxEpochs=20,"
            "Optimizer=ADAM,DropConfig=0.0+0.+0.+0.:Architecture=CPU",
        )
        for cell in ("RNN", "LSTM", "GRU")
    },
    "rnn_dense": (  # with its missing comma and its bare architecture
        300,
        HEAD.format("None") + ":RandomSeed=0:InputLayout=1|1|300"
        ":Layout=DENSE|64|TANH,DENSE|TANH|64,DENSE|TANH|64,LINEAR"
        ":TrainingStrategy=LearningRate=1e-3,Momentum=0.0,Repetitions=1,ConvergenceSteps=10,"
        "BatchSize=256,TestRepetitions=1,WeightDecay=1e-4,Regularization=None,MaxEpochs=20"
        "DropConfig=0.0+0.+0.+0.,Optimizer=ADAM:CPU",
    ),
}
PHASE = "LearningRate=3e-2,BatchSize=32,TestRepetitions=1,MaxEpochs=6"


def blobs(count=300, variables=4, classes=2, seed=0):
    """Classes that lie 4 standard deviations apart along every fourth variable."""
    y = np.arange(count) % classes
    x = np.random.default_rng(seed).normal(size=(count, variables))
    x[:, ::4] += 4 * y[:, None] - 2
    return x.astype(np.float32), y


def train(options, x, y, *weights, strategy=PHASE, **settings):
    text = f"Layout=TANH|8,LINEAR:TrainingStrategy={strategy}:{options}"
    return Booking.parse(text).train(x, y, *weights, progress=False, **settings)


def phase(text):
    return Booking.parse(f"TrainingStrategy={text}").phases[0]


@pytest.mark.parametrize("name", TUTORIALS)
def test_tutorial_strings_train_as_they_stand_and_export(name, tmp_path):
    variables, text = TUTORIALS[name]
    net, _ = Booking.parse(text).train(*blobs(500, variables), progress=False)
    x, y = blobs(200, variables, seed=1)
    assert np.mean((net.predict(x)[:, 0] > 0.5) == y) > 0.9
    net.save(tmp_path / "net.xml")
    assert_close(dnn.load(tmp_path / "net.xml").predict(x), net.predict(x))


@pytest.mark.parametrize("name", [name for name in cases.NAMES if name != "binary_two_outputs"])
def test_a_weight_files_own_string_builds_the_same_weighted_layers(name, tmp_path):
    def matrices(net):
        norms = [str(i) for i, layer in enumerate(net.layers) if isinstance(layer, dnn.BatchNorm)]
        return [array.shape for key, array in net.get_weights().items() if key.split(".")[0] not in norms]

    loaded = dnn.load(cases.weight_file(name, tmp_path))
    built = Booking.parse(cases.booking_string(name)).build(loaded.pipeline, loaded.output_shape[0])
    assert (built.input_shape, matrices(built)) == (loaded.input_shape, matrices(loaded))


def test_defaults():
    booking = Booking.parse("")
    assert (booking.validation_size, booking.architecture, booking.initializer) == (
        0.2,
        "cpu",
        "glorot_normal",
    )
    assert booking.phases[0].optimizer == dnn.Adam(1e-3, epsilon=1e-7)
    given = phase("BatchSize=8")
    assert (given.optimizer.learning_rate, given.epochs) == (1e-5, 2000)
    assert given.early_stopping == dnn.EarlyStopping(101, every=7, from_start=True)


@pytest.mark.parametrize(
    ("text", "optimizer"),
    [
        ("optimizer=sgd,LEARNINGRATE=0.1", dnn.SGD(0.1, momentum=0.3)),
        (
            "Optimizer=Adam,ADAM_beta1=0.5,ADAM_beta2=0.6,ADAM_eps=0.1",
            dnn.Adam(1e-5, beta1=0.5, beta2=0.6, epsilon=0.1),
        ),
        ("Optimizer=ADAGRAD,ADAGRAD_eps=0.25", dnn.Adagrad(1e-5, epsilon=0.5)),
        (
            "Optimizer=RMSPROP,RMSPROP_eps=0.25,RMSPROP_rho=0.8",
            dnn.RMSProp(1e-5, rho=0.8, epsilon=0.5, momentum=0.3),
        ),
        ("Optimizer=ADADELTA", dnn.Adadelta(1.0, rho=0.95, epsilon=1e-8)),
        ("Optimizer=ADADELTA,LearningRate=0.5", dnn.Adadelta(0.5, rho=0.95, epsilon=1e-8)),
    ],
)
def test_optimizers(text, optimizer):
    assert phase(text).optimizer == optimizer


@pytest.mark.parametrize(("kind", "penalties"), [("None", (0, 0)), ("L1", (0.5, 0)), ("l2", (0, 0.5))])
def test_weight_decay_needs_a_regularization(kind, penalties):
    given = phase(f"WeightDecay=0.5,Regularization={kind}")
    assert (given.l1, given.l2) == penalties


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Layuot=TANH|8", "did you mean 'Layout'"),
        ("Architecture=CPUU", "did you mean 'CPU'"),
        ("ErrorStrategy=CROSSENTROPI", "did you mean 'CROSSENTROPY'"),
        ("WeightInitialization=XAVER", "did you mean 'XAVIER'"),
        ("TrainingStrategy=BatchSize=8|LearnRate=1", "phase 2.*did you mean 'LearningRate'"),
        ("TrainingStrategy=Optimizer=ADAMM", "did you mean 'ADAM'"),
        ("TrainingStrategy=BatchSize=8,BatchSize=9", "twice"),
        ("TrainingStrategy=BatchSize=0", "BatchSize must be at least 1"),
        ("TrainingStrategy=LearningRate=fast", "must be a number"),
        ("TrainingStrategy=DropConfig=0+1", "below 1"),
        ("TrainingStrategy=DropConfig=0+0+0.5", "3 entries, but the layout 2 layers"),
        ("Layout", "needs a value"),
        ("Layout=RLEU|8,LINEAR", "did you mean 'RELU'"),
        ("Layout=LINEAR|2", "2 outputs, but the task has 1"),
        ("VarTransform=Gaus", "did you mean 'Gauss'"),
        ("ValidationSize=0", "ValidationSize"),
        ("ValidationSize=100%", "ValidationSize"),
        ("ValidationSize=300", "none of 300 events"),
        ("InputLayout=1|2|3|4", "one to three sizes"),
        ("InputLayout=2|3", "6 values, but there are 4 variables"),
    ],
)
def test_mistakes_are_named(text, message):
    with pytest.raises(ValueError, match=message):
        train(text, *blobs())


def test_phases_are_fits_in_turn_each_with_its_own_batch_size_and_dropout():
    x, y = blobs()
    net, history = train(
        "RandomSeed=5:ValidationSize=60",
        x,
        y,
        strategy=f"{PHASE},DropConfig=0+0.5|LearningRate=1e-2,BatchSize=50,MaxEpochs=3",
    )
    weights, losses = {}, []
    for dropout, rate, batch, epochs, every in ((0.5, 3e-2, 32, 6, 1), (0, 1e-2, 50, 3, 7)):
        layers = [dnn.Dense(8, "tanh"), dnn.Dropout(dropout), dnn.Dense(1)]
        twin = dnn.DeepNet("cpu", (4,), layers, "binary_cross_entropy", seed=5, initializer="glorot_normal")
        twin.set_weights(weights)
        stopping = dnn.EarlyStopping(101, every=every, from_start=True)
        optimizer = dnn.Adam(rate, epsilon=1e-7)
        losses += twin.fit(x, y, None, epochs, batch, optimizer, 0.2, False, early_stopping=stopping)["loss"]
        weights = twin.get_weights()
    assert history["loss"] == losses
    assert history["validation_loss"][history.best_epoch - 1] == history.best_loss
    np.testing.assert_equal(net.get_weights(), weights)


def test_a_phase_that_does_harm_stops_and_leaves_the_weights_it_was_given():
    good, before = train("", *blobs())
    net, history = train(
        "", *blobs(), strategy=f"{PHASE}|LearningRate=1e3,ConvergenceSteps=2,TestRepetitions=1"
    )
    assert (history.epochs, history.best_epoch, history.stopped_early) == (9, before.best_epoch, True)
    np.testing.assert_equal(net.get_weights(), good.get_weights())


def test_an_interrupted_later_phase_resumes_from_its_checkpoint(tmp_path):
    booking = Booking.parse(f"Layout=TANH|8,LINEAR:TrainingStrategy={PHASE}|{PHASE},DropConfig=0.1")
    pipeline, seen = dnn.Pipeline(features=list("abcd"), task="binary"), []

    def interrupt(net, history):
        seen.append(history.epochs)
        if len(seen) == 9:
            raise KeyboardInterrupt

    def run(**options):
        net = booking.build(pipeline, 1)
        return booking.fit(net, *blobs(), progress=False, **options), net.get_weights()

    options = {"checkpoint": dnn.Checkpoint(tmp_path / "run", interval=0), "callback": interrupt}
    with pytest.raises(KeyboardInterrupt):
        run(**options)
    np.testing.assert_equal(run(**options), run())
    assert seen[9:] == [3, 4, 5, 6]
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize("strategy", ["CROSSENTROPY", "MUTUALEXCLUSIVE", "SUMOFSQUARES"])
@pytest.mark.parametrize("classes", [2, 3])
def test_every_error_strategy_gives_probabilities_that_span_their_range(strategy, classes, tmp_path):
    x, y = blobs(classes=classes)
    net, _ = train(f"ErrorStrategy={strategy}", x, y, pipeline=dnn.Pipeline(classes=list("abc")[:classes]))
    scores = net.predict(x)
    assert np.mean(scores[:, -1][y == classes - 1]) > 0.85 > 0.15 > np.mean(scores[:, -1][y == 0])
    assert classes == 2 or np.allclose(scores.sum(axis=1), 1)
    net.save(tmp_path / "net.xml")
    assert_close(dnn.load(tmp_path / "net.xml").predict(x), scores)


def test_regression_targets_are_normalised_and_restored():
    x, _ = blobs()
    y = 1000 + 50 * x[:, :2]
    net, _ = train("VarTransform=N", x, y)
    assert net.pipeline.task == "regression"
    assert np.abs(net.predict(x) - y).mean() < 10


def test_whole_numbers_that_may_be_classes_or_targets_are_not_guessed_at():
    x, y = blobs()
    with pytest.raises(ValueError, match="not every one from 0 to 70"):
        train("", x, 70 * y)
    assert train("", x, 70 * y, pipeline=dnn.Pipeline(task="regression"))[0].loss == "mean_squared_error"


def test_a_transform_for_one_class_is_fitted_to_that_class():
    x, y = blobs()
    net, _ = train("VarTransform=N_Signal(_V0_)", x, y, validation=(x, y))
    assert net.pipeline.transforms[0].minimum == x[y == 1, 0].min()


def test_negative_weights_can_be_ignored():
    (x, y), weights = blobs(), np.resize([1, 2, -0.5], 300)
    ignoring = train("IgnoreNegWeightsInTraining", x, y, weights)[1]
    assert ignoring == train("", x, y, np.maximum(weights, 0))[1] != train("", x, y, weights)[1]


def test_xavier_has_glorots_spread():
    booking = replace(Booking.parse(""), layout="TANH|300,LINEAR")
    net = booking.build(dnn.Pipeline(features=[f"x{i}" for i in range(100)], task="binary"), 1)
    assert net.get_weights()["0.weight"].std() == pytest.approx((2 / 400) ** 0.5, rel=0.02)


def test_the_callers_architecture_replaces_the_strings():
    booking = Booking.parse("Architecture=GPU")
    net = booking.build(dnn.Pipeline(features=["a"], task="binary"), 1, "reference")
    assert (booking.architecture, net.architecture.__name__) == ("cuda", "Reference")
