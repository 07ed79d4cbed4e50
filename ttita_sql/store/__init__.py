"""The stored form of a model, and the upgrade of each old format."""
