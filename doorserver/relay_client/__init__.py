"""The relay client, which `door` and `play` run when a server handles the call.

It starts for every call, so it avoids slow imports: typing, pathlib, dataclasses and asyncio.
"""
