"""Single-threaded machine-code routines. Sizes are run-time values, so each variant compiles once."""
