"""Self-contained HTML pages. Every value that goes into a template is escaped."""

from functools import cache
from typing import TYPE_CHECKING, Any

from paribus.text import number

if TYPE_CHECKING:
    import jinja2


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment
