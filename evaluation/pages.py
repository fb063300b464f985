"""Templates for reports. Any of them may extend page.html, which is in this folder."""

from pathlib import Path

import jinja2


def template(path: Path) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda share: f"{100 * share:.1f}%"
    return environment.get_template(path.name)
