import asyncio

from doorserver.accounts.authenticator import Authenticator
from doorserver.accounts.passwords import hash_password
from doorserver.accounts.players import set_password_hash
from tests.support.database import execute_sql
from tests.support.terminal import PASSWORD

CALLER_ADDRESS = "192.0.2.7"


async def test_queued_attempt_is_checked_against_the_current_password(board):
    ada_id = board.ensure_player("Ada")
    installation = board.installation
    authenticator = Authenticator(installation.database, lambda: installation.settings, board.clock)

    def try_password(password):
        return authenticator.verify_credentials("Ada", password, CALLER_ADDRESS, "telnet")

    async with authenticator.acquire_attempt_lock(CALLER_ADDRESS):
        queued_attempt = asyncio.create_task(try_password(PASSWORD))
        await asyncio.sleep(0.05)
        board.write(set_password_hash, ada_id, hash_password("another one"))
    assert await queued_attempt is None
    assert (await try_password("another one")).id == ada_id
    assert execute_sql(board, "SELECT origin FROM failed_logins") == [(CALLER_ADDRESS,)]
