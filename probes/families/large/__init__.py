"""The parts of the `large` family: sizes at which an index no longer fits 16, 31 or 32 bits."""
