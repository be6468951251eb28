"""The pages over plain HTTP, as a browser without scripts sees them."""

import contextlib
from html.parser import HTMLParser

import httpx

HOSTILE = """<script>alert(1)</script><img src=x onerror=alert(2)>"'></textarea><b id=planted>"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def value(self, name):
        return next(found.get("value") for _, found in self.elements if found.get("name") == name)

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
    def __init__(self, client):
        self.client = client
        self.csrf = Page(client.get("/sign-in").text).value("csrf")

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
            if name:
                secret = course.service.credentials.open_session(course.service.accounts.named(name))
                client.cookies.set("warpgrade_session", secret, domain="127.0.0.1")
            return Browser(client)

        yield make
