"""Markdown as HTML, with its maths as MathML. HTML in the source shows as text."""

import html
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin

from warpgrade.http.pages.listings import highlighted_lines
from warpgrade.problems.pictures import is_outside, path_of

_MAX_FORMULA_CHARS = 4000
# A few bytes of Markdown can stand for many cells, links, formulas or listings.
_MAX_CELLS, _MAX_LINKED_CHARS = 40_000, 500_000
_MAX_MATCHES = {r"[!-/:-@[-`{-~]": 15_000, r"[$]": 3000, "```|~~~": 300, r"\[": 2000}
_MACRO = re.compile(r"\\(?:def|(?:re)?new|Declare)")  # macros can grow a short formula without bound
_ATTRIBUTES = re.compile(
    "accent|accentunder|display|displaystyle|fence|form|largeop|linethickness|mathvariant|movablelimits|"
    "scriptlevel|separator|stretchy|width|height|depth|[lr]space|(?:min|max)size|(?:column|row)(?:align|spacing)"
)
_ALIGNMENT = re.compile(r'<(t[hd]) style="text-align:(\w+)">')


def _mathml(element: Element) -> str:
    """The library's own serialiser undoes its escaping, and passes on links and styles."""
    tag = element.tag if re.fullmatch("m[a-z]+", element.tag) else "mrow"
    attributes = "".join(
        f' {name}="{escape(value)}"' for name, value in element.items() if _ATTRIBUTES.fullmatch(name)
    )
    text = html.unescape(element.text or "")
    if tag == "mtext":  # it leaves LaTeX's own escapes in
        text = re.sub(r"\\([_&%#$])", r"\1", text)
    return f"<{tag}{attributes}>{escape(text)}{''.join(map(_mathml, element))}</{tag}>"


def _formula(latex: str, options: dict[str, Any]) -> str:
    try:
        if len(latex) <= _MAX_FORMULA_CHARS and not _MACRO.search(latex):
            return _mathml(
                convert_to_element(latex, display="block" if options["display_mode"] else "inline")
            )
    except Exception:  # its errors share no base class
        pass
    return f'<code class="bad-formula" title="This formula cannot be shown">{escape(latex)}</code>'


def _code(text: str, language: str, _: str) -> str:
    return "\n".join(highlighted_lines(text)) if language in ("python", "py") else ""


def _picture(
    renderer: RendererHTML, tokens: Sequence[Token], index: int, options: OptionsDict, env: EnvType
) -> str:
    """One from outside becomes a link, so that reading a problem tells nobody else."""
    token, route = tokens[index], env["pictures"]
    address = str(token.attrs["src"])
    alt = "".join(part.content or " " * part.type.endswith("break") for part in token.children or ())
    if address.lower().startswith(("http://", "https://")):
        return f'<a href="{html.escape(address)}">{html.escape(alt or address)}</a>'
    if is_outside(address) or not route:
        return html.escape(alt)
    source = f"{route}{'&' if '?' in route else '?'}{urlencode({'file': path_of(address)})}"
    title = f' title="{html.escape(str(token.attrs["title"]))}"' if "title" in token.attrs else ""
    return f'<img src="{html.escape(source)}" alt="{html.escape(alt)}"{title}>'


_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "highlight": _code})
    .enable(["table", "strikethrough"])
    .use(dollarmath_plugin, allow_labels=False, allow_digits=False, renderer=_formula)
)
_MARKDOWN.add_render_rule("image", _picture)


def to_html(markdown: str, without_title: bool = False, pictures: str = "") -> Markup:
    """`pictures` is the address that serves them, given a `file`."""
    return _rendered(_MARKDOWN.parse(markdown), without_title, pictures)


def _most_cells(markdown: str) -> int:
    """A table ends at an empty line, and its short rows are filled up."""
    blocks = (block.split("\n") for block in markdown.split("\n\n"))
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in blocks)


def students_html(markdown: str) -> Markup:
    """With no pictures. What would take far longer to show than its size suggests is shown as it was typed."""
    markdown = re.sub("\r\n?", "\n", markdown)
    is_modest = all(len(re.findall(sign, markdown)) <= most for sign, most in _MAX_MATCHES.items())
    if is_modest and _most_cells(markdown) <= _MAX_CELLS:
        tokens = _MARKDOWN.parse(markdown)
        parts = (part for token in tokens for part in token.children or ())
        if sum(len(str(value)) for part in parts for value in part.attrs.values()) <= _MAX_LINKED_CHARS:
            return _rendered(tokens, without_title=False, pictures="")
    return Markup('<pre class="typed" tabindex="0">{}</pre>').format(markdown)


def _rendered(tokens: list[Token], without_title: bool, pictures: str) -> Markup:
    if without_title and tokens and tokens[0].tag == "h1":
        tokens = tokens[3:]
    for token in tokens:
        if token.tag == "h1":  # the page has its own
            token.tag = "h2"
    text = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {"pictures": pictures})
    # The content policy forbids style attributes, and what scrolls must take the keyboard's focus.
    text = _ALIGNMENT.sub(r'<\1 class="\2">', text)
    return Markup(re.sub(r'<(pre|table|div class="math block")>', r'<\1 tabindex="0">', text))
