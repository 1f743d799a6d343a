"""The `doorserver` command. Commands parse arguments, call the lower tiers and print results."""


def main() -> int:
    # Import lazily, because every solver process imports this module at startup.
    """Run the command line in `sys.argv`, and return the exit code."""
    import gc
    import io
    import os
    import sys

    # Objects created by imports are never freed, and collecting during the imports would take a
    # sixth of the time to a door's first screen.
    gc.disable()
    if "door" in sys.argv or "play" in sys.argv:
        from doorserver.cli.relaying import try_relay

        if (exit_code := try_relay(sys.argv[1:])) is not None:
            return exit_code
    if "serve" in sys.argv and os.name == "posix" and not any(map(os.isatty, (0, 1, 2))):
        import signal

        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until the reload handler is installed
    from doorserver.cli.app import run

    # Keep a file such as ./random.py from shadowing the standard library in solver processes.
    os.environ["PYTHONSAFEPATH"] = "1"
    gc.freeze()
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A handle may contain characters that the locale, or a pipe on Windows, cannot encode.
        sys.stdout.reconfigure(errors="backslashreplace")
    return run(sys.argv[1:])
