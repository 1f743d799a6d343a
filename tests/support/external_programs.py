"""Checks for external programs that tests need and that may not be installed."""

import os
import shutil

import pytest


def skip_missing_dependency(reason):
    """Skip the test with `reason`, or fail it in CI, where every test must run."""
    if os.environ.get("CI") == "true":
        pytest.fail(f"{reason}, but it is required in CI")
    pytest.skip(reason)


def require_program(name):
    return shutil.which(name) or skip_missing_dependency(f"{name} is not installed")
