"""Whole nets through `fit` and `predict`, beside the peers."""
