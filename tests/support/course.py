"""The whole service in the test's own process, listening on loopback."""

import contextlib
import socket
import threading

import httpx
import uvicorn

from support.stand_in import StandIn
from warpgrade import Settings
from warpgrade.http.site import create_site
from warpgrade.service.course.courses import CourseName
from warpgrade.service.facade import Service
from warpgrade.worker.worker import Worker


class Person:
    """Calls the API, and insists on the status."""

    def __init__(self, client, token, name=None, course=None):
        self.client, self.token, self.name, self.course = client, token, name, course

    def within(self, course):
        return Person(self.client, self.token, self.name, course)

    def request(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        if self.course:
            options["params"] = {"course": self.course, **options.get("params", {})}
        return self.client.request(method, f"/api/v1/{path}", headers=headers, **options)

    def call(self, method, path, body=None, **params):
        response = self.request(method, path, json=body, params=params)
        assert response.is_success, response.text
        is_json = response.content and response.headers["content-type"] == "application/json"
        return response.json() if is_json else response.content

    def get(self, path, **params):
        return self.call("GET", path, **params)

    def post(self, path, body=None, **params):
        return self.call("POST", path, body, **params)

    def refused(self, method, path, body=None, **params):
        response = self.request(method, path, json=body, params=params)
        assert response.headers["content-type"] == "application/problem+json", response.text
        return f"{response.status_code} {response.json()['detail']}"

    def submit(self, body, problem="softmax", wait=60, **params):
        return self.post(f"problems/{problem}/submissions", body, wait=wait, **params)


class Course:
    def __init__(self, service, client):
        self.service, self.client, self.url = service, client, str(client.base_url)
        self.nobody = Person(client, None)
        self.slug = None if service.course.is_first else service.course.slug
        self.prefix = f"/c/{self.slug}" if self.slug else ""

    def another(self, slug):
        """A new course on the same server, with nobody in it."""
        deployment = self.service.deployment
        return Course(deployment.within(deployment.courses.add(CourseName(title=slug), None)), self.client)

    def user(self, name, role=None):
        """By default, the part of the name before any underscore is the role."""
        user = self.service.users.add(name, role or name.partition("_")[0])
        return Person(
            self.client, self.service.deployment.credentials.grant(user.account).token, name, self.slug
        )

    def as_token(self, token):
        return Person(self.client, token)


@contextlib.contextmanager
def working(service, make_grader=StandIn, **settings):
    deployment, settings = service.deployment, service.settings.model_copy(update=settings)
    worker = Worker(settings, deployment.queue, make_grader, deployment.lms.courier.run)
    with contextlib.closing(worker):
        worker.open()
        yield worker


@contextlib.contextmanager
def in_process(make_grader=StandIn, **settings):
    """DBOS allows a process one worker at a time. With no grader, there is none."""
    settings = Settings(**{"device": "sim", **settings})
    with contextlib.ExitStack() as stack:
        service = stack.enter_context(contextlib.closing(Service(settings)))
        first = service.within(service.courses.named(None))
        if make_grader:
            stack.enter_context(working(first, make_grader))
        listener = stack.enter_context(socket.socket(proto=socket.IPPROTO_TCP))
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        server = uvicorn.Server(
            uvicorn.Config(create_site(service), log_config=None, timeout_graceful_shutdown=1)
        )
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield Course(first, client)
        finally:
            service.end_waits()
            server.should_exit = True
            thread.join()
