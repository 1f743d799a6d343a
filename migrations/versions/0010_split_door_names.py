"""The aliases that keep DORINFO's first and last name lines, under which doors saved their games.

Some door kits identify a player by 16 characters of the first name. An alias keeps its two lines
if that much of it is unique, and of several that share it, the one with the lowest number does.
"""

import hashlib
import re
import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_MAX_FIRST_NAME_LENGTH = 16


def upgrade() -> None:
    op.add_column("door_aliases", sa.Column("first_name_digest", sa.Text()))
    connection = op.get_bind()
    select_aliases = sa.text("SELECT number, name, digest FROM door_aliases ORDER BY number")
    update_alias = sa.text(
        "UPDATE door_aliases SET first_name_digest = :digest WHERE number = :number"
    )
    aliases = connection.execute(select_aliases).all()
    used_digests = {alias.digest for alias in aliases} | {_hash_name("Sysop")}
    for alias in aliases:
        first_name, _, last_name = alias.name.partition(" ")
        if first_name == last_name:  # a repeated word was written whole on the first line
            first_name = alias.name
        digest = _hash_name(first_name[:_MAX_FIRST_NAME_LENGTH])
        if alias.name and digest not in used_digests:
            used_digests.add(digest)
            connection.execute(update_alias, {"digest": digest, "number": alias.number})


def _hash_name(name: str) -> str:
    normalized_name = re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKD", name).lower())
    return hashlib.sha256(normalized_name.encode()).hexdigest()
