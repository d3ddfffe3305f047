"""The two CVAE schemes of Li et al., which are conditioned on the latest report alone."""
