"""torchmatrix.pyz, which the site carries so that its commands work on a machine with only Python and Docker."""

FILE_NAME = "torchmatrix.pyz"
