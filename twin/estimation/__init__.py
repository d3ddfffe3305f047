"""Channel estimators at the UE."""
