"""The Jinja configuration that the website and the HTML bulletins share."""

from typing import TYPE_CHECKING

from doorserver.utils.month_formats import format_iso_month, format_month, format_short_month

if TYPE_CHECKING:
    from jinja2 import Environment


def create_template_environment(package_name: str) -> "Environment":
    """Return an autoescaping environment for the `templates` directory of `package_name`."""
    # Imported here, so that commands that render no HTML start faster.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(package_name),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        month=format_month, short_month=format_short_month, iso_month=format_iso_month
    )
    return environment
