"""The scripts and the pytest plugin that the runner starts in a cell."""
