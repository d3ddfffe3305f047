"""The built-in learned channel models, a file for each."""
