"""One module per family of probes. Each must import without torch: see `probes.lazy`."""
