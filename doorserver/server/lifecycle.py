"""Server wiring, startup and shutdown."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from importlib import import_module

from doorserver.admin.configuration import validate_settings
from doorserver.connection import Caller
from doorserver.db.change_monitor import ChangeMonitor
from doorserver.db.database import Database
from doorserver.hosting.lobby_doors import validate_lobby_codes
from doorserver.maintenance.scheduler import Scheduler
from doorserver.server.settings_reload import reload_settings
from doorserver.services.board_state import publish_clock_changes
from doorserver.services.container import Services
from doorserver.services.installation import Installation
from doorserver.tournament.months.lifecycle import apply_changed_month_settings
from doorserver.tournament.standings.outside_scores import follow_outside_scores
from doorserver.transports.connection_manager import ConnectionManager
from doorserver.transports.drain import listen_for_drain_requests
from doorserver.transports.local_relay import StandaloneRelayProtocol, listen_for_local_relays
from doorserver.utils.errors import StorageError
from doorserver.utils.runtime import raise_open_file_limit, run_garbage_collection_loop

# Every write also checks the files. Polling covers an idle server, where another process could
# otherwise open the database first.
DATABASE_FILE_CHECK_INTERVAL_SECONDS = 0.25

DATABASE_MOVED_MESSAGE = (
    "The board has to close, as its records have been moved. Please call again later."
)

log = logging.getLogger(__name__)


# Module paths by settings section. A module is imported only if its listener is enabled, and
# provides an async context manager that takes the connection manager and yields the bound port.
LISTENER_MODULES = {
    "telnet": "doorserver.transports.telnet",
    "web": "doorserver.web",
    "tls": "doorserver.transports.tls",
    "ssh": "doorserver.transports.ssh",
    "rlogin": "doorserver.transports.rlogin",
    "connect": "doorserver.transports.connect",
}

ListenerPorts = dict[str, int]


async def monitor_database_files(
    database: Database, callers: Iterable[Caller], stop_server: Callable[[], None] = lambda: None
) -> None:
    """Disconnect `callers` and call `stop_server` if a SQLite file is moved, deleted or replaced.

    The database is not reopened, because a replacement may lack these players and their hands.
    """
    try:
        while database.backend_name == "sqlite":
            await asyncio.to_thread(database.check_files)
            await asyncio.sleep(DATABASE_FILE_CHECK_INTERVAL_SECONDS)
    except StorageError as error:
        log.error("%s", error)
        for caller in callers:
            caller.end_call(DATABASE_MOVED_MESSAGE)
        stop_server()


@asynccontextmanager
async def open_services(
    installation: Installation, command: str
) -> AsyncIterator[ConnectionManager]:
    """Start the services that handle calls. On exit, disconnect the callers with a message."""
    validate_lobby_codes(installation.settings)
    scheduler = Scheduler(installation)
    services = Services(installation, command, scheduler)
    connection_manager = ConnectionManager(services)
    await services.presence.open()
    await services.events.open()
    await services.matches.open()
    await connection_manager.open()
    polling_tasks = [
        asyncio.create_task(ChangeMonitor(services.database).run()),
        asyncio.create_task(
            follow_outside_scores(services.database, services.move_writer.publish_score_changes)
        ),
        asyncio.create_task(services.events.run()),
        asyncio.create_task(services.presence.run()),
        asyncio.create_task(services.champ_notifier.run()),
        asyncio.create_task(publish_clock_changes(installation, services.board_state)),
    ]
    scheduler_task = asyncio.create_task(scheduler.run())
    try:
        yield connection_manager
    finally:
        scheduler.stop()
        await connection_manager.close()
        await services.matches.close()
        await services.hosted_doors.close()
        for task in polling_tasks:
            task.cancel()
        await asyncio.wait([*polling_tasks, scheduler_task])
        await services.champ_notifier.record_leaders()
        await scheduler.write_final_bulletins()
        await services.presence.close()
        await asyncio.to_thread(services.workers.close)
        connection_manager.drain.report_server_stopped()


@asynccontextmanager
async def open_server(
    installation: Installation,
) -> AsyncIterator[tuple[ConnectionManager, ListenerPorts]]:
    """Start the services and enabled listeners. Yield the connection manager and bound ports."""
    validate_settings(installation.settings)
    enabled_listeners = [
        name for name in LISTENER_MODULES if getattr(installation.settings, name).enabled
    ]
    for tournament in installation.tournaments.values():
        changes = await installation.database.run_write(
            apply_changed_month_settings, tournament, installation.clock()
        )
        for change in changes:
            log.info("%s", change)
    async with (
        open_services(installation, "serve") as connection_manager,
        AsyncExitStack() as listeners,
    ):
        ports = {}
        for name in enabled_listeners:
            transport = import_module(LISTENER_MODULES[name])
            ports[name] = await listeners.enter_async_context(
                transport.run_listener(connection_manager)
            )
        await listeners.enter_async_context(listen_for_local_relays(connection_manager))
        await listeners.enter_async_context(
            listen_for_drain_requests(connection_manager.drain, installation.settings)
        )
        try:
            yield connection_manager, ports
        finally:
            await connection_manager.close()  # while the transports can still send the message


async def run_server(installation: Installation, on_ready: Callable[[ListenerPorts], None]) -> None:
    """Serve until stopped or drained. Call `on_ready` with the bound ports once listening."""
    raise_open_file_limit(installation.settings.limits.calls)
    stop_event = _install_signal_handlers(installation)
    async with open_server(installation) as (connection_manager, ports):
        gc_task = asyncio.create_task(
            run_garbage_collection_loop(
                lambda: (connection_manager.admitted_counts.total(), len(connection_manager.calls))
            )
        )
        monitor_task = asyncio.create_task(
            monitor_database_files(installation.database, connection_manager.calls, stop_event.set)
        )
        drain_task = asyncio.create_task(connection_manager.drain.wait_until_drained())
        drain_task.add_done_callback(lambda _task: stop_event.set())
        on_ready(ports)
        await stop_event.wait()
        drain_task.cancel()
        gc_task.cancel()
        monitor_task.cancel()
    installation.database.check_files()  # raises, so a service manager restarts the server


async def serve_single_call(
    installation: Installation, command: str, relay_socket: socket.socket
) -> None:
    """Serve one call on `relay_socket`, for a `play` or `door` that found no running server."""
    with relay_socket:
        async with open_services(installation, command) as connection_manager:
            loop = asyncio.get_running_loop()
            _, protocol = await loop.connect_accepted_socket(
                lambda: StandaloneRelayProtocol(connection_manager), relay_socket
            )
            monitor_task = asyncio.create_task(
                monitor_database_files(installation.database, connection_manager.calls)
            )
            await protocol.closed_event.wait()
            monitor_task.cancel()
    installation.database.check_files()


def _install_signal_handlers(installation: Installation) -> asyncio.Event:
    """Install the stop and reload handlers. Return the event that a stop signal sets."""
    loop = asyncio.get_running_loop()
    stop_event = asyncio.Event()
    if sighup := getattr(signal, "SIGHUP", None):  # not defined on Windows
        # With a terminal, SIGHUP means that it closed, so stop unless running under nohup.
        has_terminal = any(os.isatty(fd) for fd in (0, 1, 2))
        if has_terminal and signal.getsignal(sighup) is not signal.SIG_IGN:
            loop.add_signal_handler(sighup, stop_event.set)
        else:
            loop.add_signal_handler(sighup, partial(reload_settings, installation))
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        try:
            loop.add_signal_handler(signal_number, stop_event.set)
        except NotImplementedError:  # Windows
            signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(stop_event.set))
    return stop_event
