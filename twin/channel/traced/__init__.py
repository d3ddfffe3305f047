"""Ray tracing with Sionna RT."""
