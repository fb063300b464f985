"""Templates for pages. A report may extend page.html, which is in this folder."""

from pathlib import Path

import jinja2


def environment(folder: Path) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["percent"] = lambda share: f"{100 * share:.1f}%"
    return templates


def template(path: Path) -> jinja2.Template:
    return environment(path.parent).get_template(path.name)
