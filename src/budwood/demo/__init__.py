"""A simulated inspection line, run through the real encoder and the real loop."""
