"""The caller's side of a relay: the terminal or inherited socket, and process signals."""

import os
import select
import signal
import socket
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress

# The time allowed for flushing the last screen.
LINGER_SECONDS = 2.0
READ_CHUNK_BYTES = 4096
RESIZE_SIGNAL = getattr(signal, "SIGWINCH", None)

_IS_WINDOWS = sys.platform == "win32"
_STDIN_FD = 0
_STDOUT_FD = 1
_STDERR_FD = 2


class CallerIo:
    """The caller's input and output, exposed as a non-blocking socket.

    Threads copy the data, because the underlying descriptor may be a terminal, a pipe, a file or
    a socket. It is also shared with the parent process, so its blocking mode must not change.
    """

    def __init__(self, handle: int | None) -> None:
        self.socket = open_inherited_socket(handle)
        # A socket may be the caller's own telnet connection, with commands among the keys.
        self.is_socket = self.socket is not None or (not _IS_WINDOWS and _is_socket(_STDIN_FD))
        self.is_terminal = self.socket is None and os.isatty(_STDOUT_FD)

    def get_window_size(self) -> tuple[int, int]:
        """Return the terminal's columns and rows, or (0, 0) if they are unknown."""
        if self.is_terminal:
            with suppress(OSError):
                columns, rows = os.get_terminal_size(_STDOUT_FD)
                return columns, rows
        return 0, 0

    @contextmanager
    def open_socket(self, *, allow_interrupt: bool) -> Iterator["socket.socket"]:
        """Yield a socket connected to the caller. With `allow_interrupt`, Ctrl-C sends SIGINT."""
        relay_socket, thread_socket = socket.socketpair()
        relay_socket.setblocking(False)
        closed_event = threading.Event()
        output_thread = threading.Thread(
            target=self._copy_output, args=(thread_socket,), daemon=True
        )
        input_thread = threading.Thread(
            target=self._copy_input, args=(thread_socket, closed_event), daemon=True
        )
        terminal_mode = (
            nullcontext()
            if self.socket
            else use_raw_mode(_STDIN_FD, allow_interrupt=allow_interrupt)
        )
        with relay_socket, thread_socket, terminal_mode:
            output_thread.start()
            input_thread.start()
            try:
                yield relay_socket
            finally:
                closed_event.set()
                with suppress(OSError):
                    relay_socket.shutdown(socket.SHUT_WR)
                output_thread.join(LINGER_SECONDS)

    def _copy_input(self, thread_socket: "socket.socket", closed_event: threading.Event) -> None:
        with suppress(OSError):  # a pty whose other end has closed raises EIO
            while True:
                if self.socket or not _IS_WINDOWS:  # Windows can select only on sockets
                    select.select([self.socket or _STDIN_FD], [], [])
                if closed_event.is_set():
                    return  # leave the pending input for the BBS
                with suppress(BlockingIOError):
                    if self.socket:
                        keys = self.socket.recv(READ_CHUNK_BYTES)
                    else:
                        keys = os.read(_STDIN_FD, READ_CHUNK_BYTES)
                    if not keys:
                        break
                    thread_socket.sendall(keys)
        with suppress(OSError):
            thread_socket.shutdown(socket.SHUT_WR)

    def _copy_output(self, thread_socket: "socket.socket") -> None:
        with suppress(OSError):
            while data := thread_socket.recv(READ_CHUNK_BYTES):
                while data:
                    if self.socket or not _IS_WINDOWS:
                        select.select([], [self.socket or _STDOUT_FD], [])
                    with suppress(BlockingIOError):
                        if self.socket:
                            sent_byte_count = self.socket.send(data)
                        else:
                            sent_byte_count = os.write(_STDOUT_FD, data)
                        data = data[sent_byte_count:]
        with suppress(OSError):
            thread_socket.shutdown(socket.SHUT_RDWR)


def open_inherited_socket(handle: int | None) -> socket.socket | None:
    """Return a socket for a drop file's `handle`, or None unless it was inherited from the BBS.

    One of this process's own sockets, such as the database connection, may have the same number,
    but those are not inheritable.
    """
    if handle is None or handle <= _STDERR_FD:
        return None
    with suppress(OSError, OverflowError):
        if _IS_WINDOWS or (_is_socket(handle) and os.get_inheritable(handle)):
            # `fromfd` duplicates the handle. Wine cannot send on the inherited handle itself.
            return socket.fromfd(handle, socket.AF_INET, socket.SOCK_STREAM)
    return None


@contextmanager
def use_raw_mode(fd: int, *, allow_interrupt: bool) -> Iterator[None]:
    """Put `fd` in raw mode if it is a terminal. With `allow_interrupt`, Ctrl-C sends SIGINT."""
    if _IS_WINDOWS or not os.isatty(fd):
        yield
        return
    import termios
    import tty

    original_mode = termios.tcgetattr(fd)
    tty.setraw(fd, termios.TCSANOW)
    if allow_interrupt:
        mode = termios.tcgetattr(fd)
        mode[tty.LFLAG] |= termios.ISIG
        for disabled_key in (termios.VSUSP, termios.VQUIT):
            mode[tty.CC][disabled_key] = b"\0"
        termios.tcsetattr(fd, termios.TCSANOW, mode)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(fd, termios.TCSANOW, original_mode)


@contextmanager
def open_signal_socket() -> Iterator[socket.socket]:
    """Yield a socket that receives each signal's number as one byte, for use with `select`.

    Every signal except `RESIZE_SIGNAL` is a request to end the call.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    with reader, writer, ExitStack() as exit_stack:
        previous_fd = signal.set_wakeup_fd(writer.fileno())
        exit_stack.callback(signal.set_wakeup_fd, previous_fd)
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGWINCH"):
            number = getattr(signal, name, None)
            if number is None or (name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN):
                continue  # unavailable on Windows, or ignored under nohup
            previous_handler = signal.signal(number, lambda *_: None)
            exit_stack.callback(signal.signal, number, previous_handler)
        yield reader


def _is_socket(fd: int) -> bool:
    try:
        return stat.S_ISSOCK(os.fstat(fd).st_mode)
    except OSError:  # a BBS that passes a socket may close standard input
        return False
