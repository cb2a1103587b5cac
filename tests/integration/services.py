"""A test that needs a service skips without it, except in CI, where it must run."""

import os

import pytest


def require(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip)(reason)
