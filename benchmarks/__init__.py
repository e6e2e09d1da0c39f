"""Commands that measure archnet. Run them from the repository root with `python -m`."""
