"""Compares a result of `doctor` with the list of what it discloses."""

from builder.report.disclosure import DISCLOSED

# These are the same in every result of `doctor`.
CONSTANT = {"cell": None, "inputs": None, "image": None, "digest": None, "runtime": "host", "scope": "wheels"}


def undisclosed(result):
    """The fields of the result and of its environment that the list does not cover."""
    fields = {name for name, value in result.items() if name not in CONSTANT or value != CONSTANT[name]}
    fields = fields - {"environment"} | set(result["environment"])
    return fields - {field for item in DISCLOSED for field in item.fields}
