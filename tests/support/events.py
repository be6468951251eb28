"""Server-sent events, as a client that follows the standard reads them."""

import httpx2


def events_in(text):
    request = httpx2.Request("GET", "http://127.0.0.1/")
    response = httpx2.Response(200, headers={"Content-Type": "text/event-stream"}, text=text, request=request)
    return [(event.id, event.event, event.json()) for event in httpx2.EventSource(response)]
