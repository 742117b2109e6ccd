"""Renders a page. Every value is escaped, so a vendor's words stay text."""

from datetime import UTC, datetime
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> str:
    return _pages().get_template(template).render(values)


@cache
def _pages() -> Environment:
    pages = Environment(
        loader=PackageLoader("dye4ai_proxy.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "day": lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}",
        "moment": lambda seconds: f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC",
        "number": "{:,}".format,
        "chance": "{:.2g}".format,
    }
    return pages
