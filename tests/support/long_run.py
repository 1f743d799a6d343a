"""Test sizes: small by default, and large when `LONG_RUN=1` is set."""

import os

IS_LONG_RUN = os.environ.get("LONG_RUN") == "1"


def choose_run_size(quick, long):
    """Return `long` if `LONG_RUN=1` is set, and otherwise `quick`."""
    return long if IS_LONG_RUN else quick
