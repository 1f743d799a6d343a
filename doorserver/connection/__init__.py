"""One caller's connection as screens use it: reading keys and showing frames."""

from doorserver.connection.caller import Caller, PassthroughTarget
from doorserver.connection.display import ByteSink
from doorserver.connection.key_queue import FieldKind
from doorserver.connection.key_reader import DisconnectedError

__all__ = ["ByteSink", "Caller", "DisconnectedError", "FieldKind", "PassthroughTarget"]
