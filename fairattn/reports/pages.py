"""Self-contained HTML pages. Every value is escaped, and a page loads nothing and runs no script."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairattn.reports.tables import percent, span


def data_url(content: bytes | str, kind: str = "image/svg+xml") -> str:
    raw = content.encode() if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(raw).decode()}"


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("fairattn.reports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters |= {"data_url": data_url, "percent": percent, "span": span}
    return environment.get_template(template).render(values)
