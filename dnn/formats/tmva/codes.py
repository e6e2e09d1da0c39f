"""TMVA's names and codes, shared by reading and writing."""

# In the order of the weight file's ActivationFunction codes. FTANH only approximates tanh for speed.
ACTIVATIONS = {
    "LINEAR": "identity",
    "RELU": "relu",
    "SIGMOID": "sigmoid",
    "TANH": "tanh",
    "SYMMRELU": "symmetric_relu",
    "SOFTSIGN": "softsign",
    "GAUSS": "gauss",
    "FTANH": "tanh",
}
ACTIVATION_OF_CODE = {str(code): name for code, name in enumerate(ACTIVATIONS.values())}

# The OutputFunction and LossFunction that go with each loss.
LOSS_CODES = {
    "binary_cross_entropy": ("S", "C"),
    "softmax_cross_entropy": ("M", "S"),
    "mean_squared_error": ("I", "R"),
}
ANALYSIS_TYPES = {"binary": "Classification", "multiclass": "Multiclass", "regression": "Regression"}

BATCH_NORM_TAGS = {
    "running_mean": "Training-mu",
    "running_var": "Training-variance",
    "weight": "Gamma",
    "bias": "Beta",
}

# The tags that really hold each gate's input weights, state weights and bias, whatever their names say.
# Gates are in this library's order: i f g o, and r z n.
GATE_TAGS = {
    "RNN": [("InputWeights", "StateWeights", "Biases")],
    "LSTM": [
        ("InputWeights", "CandidateWeights", "InputBiases"),
        ("InputStateWeights", "CandidateStateWeights", "ForgetBiases"),
        ("ForgetWeights", "OuputWeights", "CandidateBiases"),
        ("ForgetStateWeights", "OutputStateWeights", "OutputBiases"),
    ],
    "GRU": [
        ("ResetWeights", "UpdateStateWeights", "ResetBiases"),
        ("ResetStateWeights", "CandidateWeights", "UpdateBiases"),
        ("UpdateWeights", "CandidateStateWeights", "CandidateBiases"),
    ],
}
