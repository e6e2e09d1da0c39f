"""Turning Python descriptions of routines into cached machine code."""
