"""Compiled loops, and the vector type that they are written in."""
