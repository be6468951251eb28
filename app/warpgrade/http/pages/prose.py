"""A problem's Markdown as HTML, with its maths as MathML. HTML in the source shows as text."""

import html
import re
from typing import Any
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from mdit_py_plugins.dollarmath import dollarmath_plugin

from warpgrade.http.pages.listings import highlighted_lines

_MAX_FORMULA_CHARS = 4000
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
    return f"<{tag}{attributes}>{escape(html.unescape(element.text or ''))}{''.join(map(_mathml, element))}</{tag}>"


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


_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "highlight": _code})
    .enable(["table", "strikethrough"])
    .disable("image")
    .use(dollarmath_plugin, allow_labels=False, allow_digits=False, renderer=_formula)
)


def to_html(markdown: str, without_title: bool = False) -> Markup:
    tokens = _MARKDOWN.parse(markdown)
    if without_title and tokens and tokens[0].tag == "h1":
        tokens = tokens[3:]
    for token in tokens:
        if token.tag == "h1":  # the page has its own
            token.tag = "h2"
    text = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    # The content policy forbids style attributes, and what scrolls must take the keyboard's focus.
    text = _ALIGNMENT.sub(r'<\1 class="\2">', text)
    return Markup(re.sub(r'<(pre|table|div class="math block")>', r'<\1 tabindex="0">', text))
