"""Reads matrix.toml."""

from torchmatrix.config.load import load_config

__all__ = ["load_config"]
