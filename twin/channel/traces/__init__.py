"""Channels that other tools made, read from files."""
