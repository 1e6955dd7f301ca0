"""Which expert answers."""
