"""The interfaces on either side of a hosted door's byte stream."""

from typing import Protocol


class DoorTransport(Protocol):
    """A connection to a door, with flow control for the door's output."""

    def write(self, data: bytes, /) -> None: ...

    def pause_reading(self) -> None: ...

    def resume_reading(self) -> None: ...


class DoorProtocol(Protocol):
    """The receiver of a `DoorTransport`'s events."""

    def connection_made(self, transport: DoorTransport) -> None: ...

    def data_received(self, data: bytes) -> None: ...

    def connection_lost(self) -> None: ...
