"""A minimal WebDriver BiDi client for Debian's Firefox, which Playwright cannot drive."""

import asyncio
import re
from contextlib import asynccontextmanager
from itertools import count

import aiohttp

from tests.support.external_programs import require_program
from tests.support.terminal import TIMEOUT_SECONDS

_WEBDRIVER_KEY_CODES = {"\r": "\ue006", "\t": "\ue004"}
_MIRROR_TEXT_EXPRESSION = "document.querySelector('#mirror')?.textContent ?? ''"


@asynccontextmanager
async def launch_firefox(profile_directory):
    profile_directory.mkdir()
    options = (
        "--headless",
        "--remote-debugging-port=0",
        "--profile",
        profile_directory,
        "about:blank",
    )
    process = await asyncio.create_subprocess_exec(
        require_program("firefox-esr"), *options, stderr=asyncio.subprocess.PIPE
    )
    try:
        async with asyncio.timeout(3 * TIMEOUT_SECONDS):
            await process.stderr.readuntil(b"WebDriver BiDi listening on")
            address = re.search(r"ws://\S+", (await process.stderr.readline()).decode())[0]
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{address}/session") as socket,
        ):
            tab = FirefoxTab(socket)
            await tab.send_command("session.new", capabilities={})
            result = await tab.send_command("browsingContext.create", type="tab")
            tab.context_id = result["context"]
            yield tab
    finally:
        process.terminate()
        await process.communicate()


class FirefoxTab:
    def __init__(self, socket):
        self._socket = socket
        self._command_ids = count(1)
        self.context_id = None

    async def send_command(self, method, **params):
        await self._socket.send_json(
            {"id": next(self._command_ids), "method": method, "params": params}
        )
        response = await self._socket.receive_json(timeout=3 * TIMEOUT_SECONDS)
        assert response["type"] == "success", response
        return response["result"]

    async def load_url(self, url):
        await self.send_command(
            "browsingContext.navigate", context=self.context_id, url=url, wait="complete"
        )

    async def wait_until(self, expression, predicate=bool):
        """Poll the JavaScript `expression` until its value satisfies `predicate`.

        Command errors are ignored, because the page may be navigating.
        """
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while True:
                try:
                    evaluation = await self.send_command(
                        "script.evaluate",
                        expression=expression,
                        target={"context": self.context_id},
                        awaitPromise=False,
                    )
                    if predicate(evaluation["result"].get("value")):
                        return
                except AssertionError:
                    pass
                await asyncio.sleep(0.1)

    async def type_and_expect(self, keys, *texts):
        actions = [
            {"type": event_type, "value": _WEBDRIVER_KEY_CODES.get(key, key)}
            for key in keys
            for event_type in ("keyDown", "keyUp")
        ]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        await self.send_command("input.performActions", context=self.context_id, actions=[keyboard])
        await self.wait_until(
            _MIRROR_TEXT_EXPRESSION, lambda screen_text: all(text in screen_text for text in texts)
        )
