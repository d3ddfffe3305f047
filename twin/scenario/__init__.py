"""Scenario files: their schema, presets and loading."""
