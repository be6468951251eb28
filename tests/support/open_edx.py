"""A small LMS around Open edX's own platform code, lti-consumer-xblock. It runs as a program, with Django.

That code makes and signs every launch, checks our answers and tokens, and validates links, scores and members.
It is given our server's address, and prints its own, which is another site to a browser.
"""

import html
import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import django
from django.conf import settings
from joserfc.jwk import RSAKey

settings.configure(
    SECRET_KEY="a test's",
    PLATFORM_NAME="Open edX",
    LMS_ROOT_URL="http://127.0.0.2",
    USE_TZ=True,
    OPENEDX_TELEMETRY=[],
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "config_models", "lti_consumer"],
)
django.setup()

from lti_consumer.data import Lti1p3LaunchData  # noqa: E402
from lti_consumer.lti_1p3.consumer import LtiAdvantageConsumer  # noqa: E402
from lti_consumer.lti_1p3.extensions.rest_framework import serializers  # noqa: E402
from lti_consumer.utils import get_data_from_cache  # noqa: E402

LTI = "https://purl.imsglobal.org/spec/lti"
TOOL, PEM = sys.argv[1], RSAKey.generate_key(2048).as_pem(private=True).decode()
PEOPLE = {
    "ines": ("Ines Instructor", "instructor"),
    "tariq": ("Tariq Assistant", "staff"),
    "sam": ("Sam Student", "student"),
    "noor": ("Noor Absent", "student"),
}
links, scores = [], {}


def platform():
    ours = [f"{TOOL}/lti/{name}" for name in ("login", "launch", "pick", "jwks.json")]
    made = LtiAdvantageConsumer(URL, ours[0], ours[1], "edx", "1", PEM, "key", [ours[1]], None, ours[3])
    made.enable_deep_linking(ours[2], f"{URL}/picked")
    made.enable_nrps(f"{URL}/members")
    made.enable_ags(f"{URL}/columns", f"{URL}/columns/1" if links else None)
    return made


def with_subrole(name, roles):
    """Open edX has no TAs but its forum's, so this one is marked as Canvas does."""
    assists = "http://purl.imsglobal.org/vocab/lis/v2/membership/Instructor#TeachingAssistant"
    return [*roles, *[assists] * (name == "tariq")]


def course_page(asked):
    kind = "LtiDeepLinkingRequest" if "picks" in asked else "LtiResourceLinkRequest"
    data = Lti1p3LaunchData(asked["as"], PEOPLE[asked["as"]][1], "config", "link", message_type=kind)
    source = html.escape(platform().prepare_preflight_url(data))
    return f'<h1>GPU Programming</h1><iframe title="Tool" width="700" height="500" src="{source}"></iframe>'


def authorise(asked):
    made, data = platform(), get_data_from_cache(asked["lti_message_hint"])
    assert asked["login_hint"] == data.user_id
    made.set_user_data(data.user_id, data.user_role, PEOPLE[data.user_id][0], f"{data.user_id}@example.edu")
    claims = made.lti_claim_user_data
    claims[f"{LTI}/claim/roles"] = with_subrole(data.user_id, claims[f"{LTI}/claim/roles"])
    made.set_resource_link_claim("link")
    made.set_context_claim("course-v1:Uni+GPU+1", context_title="GPU Programming")
    if links:
        made.set_dl_content_launch_parameters(links[0]["url"], links[0]["custom"])
    fields = made.generate_launch_request(asked).items()
    inputs = "".join(
        f'<input type="hidden" name="{name}" value="{html.escape(text)}">' for name, text in fields
    )
    return f'<form method="post" action="{asked["redirect_uri"]}">{inputs}</form><script>document.forms[0].submit()</script>'


def picked(form):
    for item in platform().check_and_decode_deep_linking_token(form["JWT"]):
        serializers.LtiDlLtiResourceLinkSerializer(data=item).is_valid(raise_exception=True)
        links.append(item)
    return f"<p>Linked: {html.escape(links[-1]['title'])}</p>"


def members():
    rows = [{"external_id": one, "name": name, "roles": [role]} for one, (name, role) in PEOPLE.items()]
    listed = serializers.LtiNrpsContextMemberPIISerializer(rows, many=True).data
    return {"members": [one | {"roles": with_subrole(one["user_id"], one["roles"])} for one in listed]}


def take_score(score):
    checked = serializers.LtiAgsScoreSerializer(scores.get(score["userId"]), data=score)
    checked.is_valid(raise_exception=True)
    scores[score["userId"]] = SimpleNamespace(**checked.validated_data)
    return {}


def answer(path, fields, body, bearer):
    def service(scope, make):
        assert platform().check_token(bearer, [f"{LTI}-{scope}"])
        return make()

    routes = {
        "/": lambda: course_page(fields),
        "/authorise": lambda: authorise(fields),
        "/picked": lambda: picked(dict(parse_qsl(body))),
        "/keys": lambda: platform().get_public_keyset(),
        "/token": lambda: platform().access_token(dict(parse_qsl(body))),
        "/members": lambda: service("nrps/scope/contextmembership.readonly", members),
        "/columns": lambda: service("ags/scope/lineitem.readonly", list),
        "/columns/1/scores": lambda: service("ags/scope/score", lambda: take_score(json.loads(body))),
        "/gradebook": lambda: {who: [one.score_given, one.score_maximum] for who, one in scores.items()},
    }
    return routes.get(path, str)()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        content = answer(url.path, dict(parse_qsl(url.query)), body, bearer)
        self.send_response(200)
        self.send_header("Content-Type", "text/html" if isinstance(content, str) else "application/json")
        self.end_headers()
        self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

    do_POST = do_GET


with ThreadingHTTPServer(("127.0.0.2", 0), Handler) as server:
    print(URL := f"http://127.0.0.2:{server.server_port}", flush=True)
    server.serve_forever()
