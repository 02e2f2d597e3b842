"""The torchmatrix command line. These modules are private; the commands and files are the interface."""

__version__ = "0.1.0"
