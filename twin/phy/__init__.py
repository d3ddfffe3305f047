"""What a UE receives: SINRs and block errors."""
