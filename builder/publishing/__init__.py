"""Known-good images: who may be published, and how they get to a registry."""
