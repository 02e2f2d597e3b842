"""Reading matrix.yaml and site.yaml."""
