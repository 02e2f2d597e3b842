"""Training as people do it: models, autocast, optimizers, data loading, CUDA graphs and streams."""
