"""Reads what a block asks for from its `packages`, its requirements files and its project, without the network."""
