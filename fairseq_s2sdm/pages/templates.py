"""Templates in which all that is filled in stays text."""

import jinja2


def template(package: str | None, name: str) -> jinja2.Template:
    """One from the package's folder. It may include those of this folder."""
    loaders = [jinja2.PackageLoader(str(each), ".") for each in (package, __package__)]
    templates = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["thousands"] = "{:,}".format
    return templates.get_template(name)
