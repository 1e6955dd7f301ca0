"""The model on disk: one SQLite file, one transaction and one version for each change."""
