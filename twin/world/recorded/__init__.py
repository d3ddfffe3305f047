"""Track files: tables, SUMO's output and GPX."""
