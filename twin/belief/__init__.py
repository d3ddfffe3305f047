"""What the base station believes about each channel, given its reports."""
