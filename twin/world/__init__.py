"""Where things are and when: the cell, its UEs, their tracks and scripted events."""
