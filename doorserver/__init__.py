"""A multiplayer BBS door server. `doorserver.kit` is its only public Python module."""

__version__ = "2.1.1"
