"""The experiments of the two papers, built from the same parts as a run."""
