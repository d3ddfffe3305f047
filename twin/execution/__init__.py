"""Running units into a folder: workers, resuming and clusters."""
