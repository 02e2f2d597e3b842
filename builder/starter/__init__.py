"""Writes a first matrix from what a project's files say. Nothing is run, and no network is needed."""
