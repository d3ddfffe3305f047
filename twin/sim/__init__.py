"""The SimPy processes of one cell, and the running of many units."""
