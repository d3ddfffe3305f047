"""Knowing which code and data are behind a result."""
