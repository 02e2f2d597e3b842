"""The nightly for GitHub Actions: its workflow, and the steps that the workflow calls."""
