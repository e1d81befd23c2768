"""Rewrites the reference tables in these pages from the code: python docs/reference.py"""

import re
from pathlib import Path

from vx.components.registry import REGISTRIES
from vx.recipe import schema
from vx.recipe.bundled import bundled_recipes, describe
from vx.recipe.toml import as_toml
from vx.tools import show

TABLES = {
    "At the top": schema.General,
    "`[split]`": schema.Split,
    "`[train]` and each stage": schema.Train,
    "`[delivery]`": schema.Delivery,
    "`optimizer`": schema.Optimizer,
    "`augment`": schema.Augment,
}


def table(header, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def code(text):
    return text and f"`{text}`"


def settings():
    for title, model in TABLES.items():
        fields = {name: field for name, field in model.model_fields.items() if field.description}
        rows = [(code(name), code(as_toml(f.default)), f.description) for name, f in fields.items()]
        yield f"### {title}\n\n" + table(("Key", "Default", "Meaning"), rows)


def plugins():
    for kind, registry in REGISTRIES.items():
        for name in (entry.name for entry in registry.entries() if entry.package == "vx-framework"):
            text, options = show.describe(registry, f"vx-framework/{name}")
            yield f"### {kind}/{name}\n\n{text}"
            if options:
                rows = [
                    (code(o.name), "Required" if o.default is None else code(o.default), o.help)
                    for o in options
                ]
                yield table(("Option", "Default", "Meaning"), rows)


def recipes():
    yield table(
        ("Name", "What it is"), [(code(name), describe(path)) for name, path in bundled_recipes().items()]
    )


def updated(text):
    def fill(match):
        parts = {"settings": settings, "plugins": plugins, "recipes": recipes}[match[1]]()
        return "\n\n".join([f"<!-- reference: {match[1]} -->", *parts, "<!-- end -->"])

    return re.sub(r"<!-- reference: (\w+) -->.*?<!-- end -->", fill, text, flags=re.DOTALL)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        page.write_text(updated(page.read_text(encoding="utf-8")), encoding="utf-8")
