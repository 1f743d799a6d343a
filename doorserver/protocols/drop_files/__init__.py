"""Drop files, which a BBS writes to describe the caller to a door.

DOOR.SYS can contain the caller's password, so no error message here quotes file contents.
"""
