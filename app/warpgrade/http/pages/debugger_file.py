"""The debugger as one file, which needs no server and loads nothing."""

import base64
import hashlib
import json
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from warpgrade.debug_run import DebugRun
from warpgrade.http.pages.listings import listed

_STATIC = Path(__file__).with_name("static")
_SHEETS = ("base.css", "content.css", "debugger/debugger.css")
_START = 'import "debugger/in_a_file.js";'


def _as_address(script: Path) -> str:
    """A module that is given by its text has no folder, so its neighbours are found through the import map."""
    text = script.read_text().replace('from "./', 'from "debugger/')
    return f"data:text/javascript;base64,{base64.b64encode(text.encode()).decode()}"


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def as_one_file(run: DebugRun) -> str:
    styles = "\n".join((_STATIC / name).read_text() for name in _SHEETS)
    scripts = sorted((_STATIC / "debugger").glob("*.js"))
    imports = json.dumps({"imports": {f"debugger/{one.name}": _as_address(one) for one in scripts}})
    templates = Environment(
        loader=PackageLoader("warpgrade.http.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    return templates.get_template("debugger/file.html").render(
        title=run.title,
        policy=f"default-src 'none'; script-src data: {_digest(imports)} {_digest(_START)}; style-src {_digest(styles)}",
        styles=Markup(styles),
        imports=Markup(imports),
        start=Markup(_START),
        files=listed({one.path: one.text for one in run.files}),
        data=Markup(run.model_dump_json().replace("<", r"\u003c")),
    )
