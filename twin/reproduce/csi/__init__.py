"""Learned CSI feedback in the set-up of 3GPP TR 38.843."""
