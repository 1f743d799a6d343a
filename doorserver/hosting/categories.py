"""The grouping of doors by category, for the door menu and the web."""

from collections.abc import Sequence
from typing import NamedTuple

from doorserver.hosting.registry import DoorListing

UNCATEGORIZED_HEADING = "Other"


class DoorGroup(NamedTuple):
    heading: str  # empty if no door has a category
    listings: list[DoorListing]


def group_by_category(listings: Sequence[DoorListing]) -> list[DoorGroup]:
    """Group `listings`, ignoring case, in order of each category's first door."""
    groups: dict[str, DoorGroup] = {}
    has_categories = any(listing.door.category for listing in listings)
    for listing in sorted(listings, key=lambda listing: not listing.door.category):
        heading = listing.door.category or (UNCATEGORIZED_HEADING if has_categories else "")
        groups.setdefault(heading.casefold(), DoorGroup(heading, [])).listings.append(listing)
    return list(groups.values())
