"""The CVAE of Li et al.: its layers, its training, and sampling from it."""
