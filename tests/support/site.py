"""The pages over plain HTTP, as a browser without scripts sees them."""

import contextlib
from html.parser import HTMLParser
from types import SimpleNamespace

import httpx

HOSTILE = """<script>alert(1)</script><img src=x onerror=alert(2)>"'></textarea><b id=planted>"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self.forms = [], "", []
        self._fields, self._select, self._textarea = {}, None, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, found := dict(attributes)))
        name, kind = found.get("name"), found.get("type")
        if tag == "form" and found.get("method") == "post":
            self._fields = {}
            self.forms.append(SimpleNamespace(action=found["action"], fields=self._fields))
        elif tag == "input" and name and kind != "file":
            if kind not in ("checkbox", "radio") or "checked" in found:
                self._fields.setdefault(name, []).append(found.get("value", "on" * (kind == "checkbox")))
        elif tag == "select":
            self._select = self._fields.setdefault(name, [])
        elif tag == "option" and self._select is not None and (not self._select or "selected" in found):
            self._select[:] = [found["value"]]
        elif tag == "textarea":
            self._textarea = self._fields.setdefault(name, [])
            self._textarea.append("")

    def handle_endtag(self, tag):
        if tag == "form":
            self._fields = {}
        elif tag == "textarea" and self._textarea:
            self._textarea[-1] = self._textarea[-1].removeprefix("\n")
        if tag in ("select", "textarea"):
            self._select = self._textarea = None

    def handle_data(self, data):
        self.text += data
        if self._textarea:
            self._textarea[-1] += data

    def value(self, name):
        return next(found.get("value") for _, found in self.elements if found.get("name") == name)

    def form(self, action):
        """What a browser would send from the form that posts there, with nothing typed."""
        return next(form.fields for form in self.forms if form.action == action)

    def live_markup(self):
        """Whatever could run, or came from HOSTILE."""
        return [
            (tag, found)
            for tag, found in self.elements
            if any(name.startswith("on") or name == "style" for name in found)
            or (tag == "script" and not found.get("src", "").startswith("/static/"))
            or (found.get("href") or "").lower().startswith(("javascript:", "data:"))
            or found.get("id") == "planted"
            or found.get("src") == "x"
            or tag in ("style", "iframe", "object")
        ]


class Browser:
    def __init__(self, client, service):
        self.client, self._service = client, service
        self.csrf = Page(client.get("/sign-in").text).value("csrf")

    def sign_in_as(self, name):
        secret = self._service.deployment.credentials.open_session(
            self._service.deployment.accounts.named(name)
        )
        self.client.cookies.set("warpgrade_session", secret, domain="127.0.0.1")

    def get(self, path, **params):
        return self.client.get(path, params=params or None)

    def post(self, path, /, files=None, headers=None, **fields):
        return self.client.post(path, data={"csrf": self.csrf, **fields}, files=files, headers=headers)

    def open(self, path, **params):
        return Page(self.get(path, **params).raise_for_status().text)


@contextlib.contextmanager
def browsers(course):
    """Makes browsers, each signed in as the named user or as nobody."""
    with contextlib.ExitStack() as stack:

        def make(name=None):
            options = {"headers": {"Accept": "text/html"}, "follow_redirects": True, "trust_env": False}
            client = stack.enter_context(
                httpx.Client(base_url=course.url, timeout=120, verify=False, **options)
            )
            browser = Browser(client, course.service)
            if name:
                browser.sign_in_as(name)
            return browser

        yield make
