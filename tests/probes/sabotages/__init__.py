"""Ways to break the real torch, and the status that each must earn. `tests.probes.sabotage` tries them."""
