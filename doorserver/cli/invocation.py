"""The state of one run of the command line."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from doorserver.utils.clock import Clock


@dataclass
class Invocation:
    """The global options and the clock, available to every command as `ctx.obj`."""

    clock: Clock
    arguments: list[str]
    data_dir: Path | None = None
    config: Path | None = None

    @property
    def command_prefix(self) -> str:
        """The start of a suggested command line, with the options that select this board."""
        arguments = ["doorserver"]
        if self.data_dir:
            arguments += ["--data-dir", str(self.data_dir)]
        if self.config:
            arguments += ["--config", str(self.config)]
        return shlex.join(arguments)
