"""A mock of Canvas or of Moodle on loopback, with the quirks that their documents and sources describe."""

import contextlib
import itertools
import json
import secrets
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import httpx
from joserfc import jwt
from joserfc.jwk import KeySet, RSAKey

from support.site import Page
from warpgrade.http.pages.cookies import name_of_launch
from warpgrade.service.course.records import all_assigned
from warpgrade.service.identity.credentials import digest
from warpgrade.service.lms import passes
from warpgrade.store.tables import LmsColumn, LmsContext, LmsPlatform, now

LTI = "https://purl.imsglobal.org/spec/lti"
MEMBERSHIP = "http://purl.imsglobal.org/vocab/lis/v2/membership"
ROLES = {
    "student": [
        f"{MEMBERSHIP}#Learner",
        "http://purl.imsglobal.org/vocab/lis/v2/institution/person#Instructor",
    ],
    "ta": [f"{MEMBERSHIP}#Instructor", f"{MEMBERSHIP}/Instructor#TeachingAssistant"],
    "instructor": [f"{MEMBERSHIP}#Instructor"],
    "observer": [f"{MEMBERSHIP}#Mentor"],
}
# These take no cookie, so nothing can be done in a user's name by them.
FROM_AN_LMS = {"/lti/login", "/lti/launch", "/lti/connect", "/lti/pick"}
KEY, NUMBERS = RSAKey.generate_key(2048, {"kid": "first"}), itertools.count(1)
_CANVAS_SWITCHES = "https://canvas.instructure.com/lti/submission"


def platform_by_hand(client_id, url="https://lms.example"):
    addresses = {
        "authorisation_url": f"{url}/authorise",
        "token_url": f"{url}/token",
        "keys_url": f"{url}/keys",
    }
    return {"title": "By hand", "issuer": url, "client_id": client_id, **addresses}


def stored_connection(course, assignment):
    """The ids of rows for which no errand is ever run."""
    details = platform_by_hand(f"stored-{next(NUMBERS)}")
    with course.service.database.writing() as session:
        platform = LmsPlatform(**details, deployments=[], trusts_email=False, trusts_student_id=False)
        context = LmsContext(
            platform=platform, key="c", title="In the LMS", held_until=now() + timedelta(days=1)
        )
        session.add(context)
        session.flush()
        assigned = next(one for one in all_assigned(session) if one.slug == assignment)
        session.add(
            column := LmsColumn(context_id=context.id, assignment_id=assigned.id, url="https://lms.example")
        )
    return {"platform_id": platform.id, "connection_id": context.id, "column_id": column.id}


def _claims(issuer, client_id, site, subject, context, nonce):
    return {
        "iss": issuer,
        "aud": client_id,
        "iat": int(time.time()),
        "exp": int(time.time()) + 300,
        "nonce": nonce,
        "sub": subject,
        f"{LTI}/claim/version": "1.3.0",
        f"{LTI}/claim/message_type": "LtiResourceLinkRequest",
        f"{LTI}/claim/deployment_id": "1",
        f"{LTI}/claim/target_link_uri": f"{site}/lti/launch",
        f"{LTI}/claim/context": {"id": context, "title": f"Course {context}"},
        f"{LTI}/claim/roles": ROLES["student"],
    }


def arriving(course, platform_id):
    """The page and the cookie of a stranger's launch into a stored connection."""
    nonce = digest(proof := secrets.token_hex())
    with course.service.database.writing() as session:
        launch = _claims("", "", course.url, "stranger", "c", nonce)
        secret = passes.issue(session, "arrival", {"platform_id": platform_id, "launch": launch})
    return f"/lti/arrive/{secret}", {name_of_launch(nonce, course.service.settings): proof}


class Lms(ThreadingHTTPServer):
    """It has one course. `kind` is canvas or moodle."""

    def __init__(self, kind, site):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kind, self.site, self.url = kind, site.rstrip("/"), f"http://127.0.0.1:{self.server_port}"
        self.issuer = "https://canvas.instructure.com" if kind == "canvas" else self.url
        self.audience = f"{self.url}/authority" if kind == "canvas" else f"{self.url}/token"
        self.client_id, self.context, self.keys = f"client-{next(NUMBERS)}", "7", [KEY]
        self.people, self.columns, self.grades, self.tokens = {}, {}, {}, {}
        self.requests, self.scores, self.assertions, self.faults = [], [], [], []
        self.description, self.withheld, self.unpublished = None, set(), set()
        self.interfere = lambda path: None  # may give an answer in place of the usual one

    def enrol(self, subject, role="student", **details):
        self.people[subject] = {"user_id": subject, "roles": ROLES[role], "status": "Active", **details}
        return subject

    def at(self, path):
        return f"{self.url}{path}{'?type_id=3' * (self.kind == 'moodle')}"

    def register(self, admin, **choices):
        page = Page(admin.post("/lms/invitations", title=self.kind, **choices).text)
        address = next(word for word in page.text.split() if "/lti/register/" in word)
        asked = {"openid_configuration": f"{self.url}/configuration", "registration_token": "once"}
        return address, admin.client.get(address, params=asked)

    def signed(self, browser, subject, assignment=None, *, picks=False, changes=None, key=None):
        """The form that the platform has the browser post. A change to None drops a claim."""
        target = f"{self.site}/lti/{'pick' if picks else 'launch'}"
        fields = {
            "iss": self.issuer,
            "client_id": self.client_id,
            "login_hint": subject,
            "target_link_uri": target,
        }
        headers = {"Sec-Fetch-Dest": "iframe" if picks else "document", "Sec-Fetch-Site": "cross-site"}
        answer = browser.client.post(
            "/lti/login", data=fields | {"lti_message_hint": "a b&c"}, headers=headers, follow_redirects=False
        )
        asked, person = dict(parse_qsl(urlsplit(answer.headers["location"]).query)), self.people[subject]
        assert (asked["login_hint"], asked["lti_message_hint"]) == (subject, "a b&c")
        assert (asked["redirect_uri"], asked["prompt"]) == (f"{self.site}/lti/launch", "none")
        column = next((self.at(path) for path, slug in self.columns.items() if slug == assignment), None)
        claims = _claims(self.issuer, self.client_id, self.site, subject, self.context, asked["nonce"]) | {
            "name": person.get("name"),
            "email": person.get("email"),
            f"{LTI}/claim/roles": person["roles"],
            f"{LTI}/claim/lis": {"person_sourcedid": person.get("lis_person_sourcedid", "$Person.sourcedId")},
            f"{LTI}/claim/custom": {"assignment": assignment} if assignment else [],
            f"{LTI}-ags/claim/endpoint": {"lineitems": self.at("/columns"), "lineitem": column},
            f"{LTI}-nrps/claim/namesroleservice": {"context_memberships_url": self.at("/members")},
        }
        if picks:
            settings = {"deep_link_return_url": f"{self.url}/picked", "accept_types": ["ltiResourceLink"]}
            claims[f"{LTI}/claim/message_type"] = "LtiDeepLinkingRequest"
            claims[f"{LTI}-dl/claim/deep_linking_settings"] = settings | {"data": "echo"}
        claims = {name: value for name, value in (claims | (changes or {})).items() if value is not None}
        key = key or self.keys[-1]
        header = {"alg": "RS256" if key.key_type == "RSA" else "HS256", "kid": key.kid}
        return {"state": asked["state"], "id_token": jwt.encode(header, claims, key)}

    def launch(self, browser, *arguments, **options):
        return browser.client.post("/lti/launch", data=self.signed(browser, *arguments, **options))

    def ours(self, token):
        keys = KeySet.import_key_set(
            httpx.get(f"{self.site}/lti/jwks.json", trust_env=False, verify=False).json()
        )
        return jwt.decode(token, keys, ["RS256"])

    def take_picked(self, answer):
        """Makes a column for each link, as saving the LMS's form does."""
        claims = self.ours(Page(answer.text).form(f"{self.url}/picked")["JWT"][0]).claims
        assert (claims["iss"], claims["aud"], claims[f"{LTI}-dl/claim/data"]) == (
            self.client_id,
            self.issuer,
            "echo",
        )
        for item in (items := claims[f"{LTI}-dl/claim/content_items"]):
            self.columns[f"/columns/{next(NUMBERS)}"] = item["lineItem"]["resourceId"]
        return items

    def grade(self, subject):
        """In the last column: what was given, and out of what."""
        score = self.grades.get((list(self.columns)[-1], subject), {})
        return score.get("scoreGiven"), score.get("scoreMaximum")

    def _configuration(self):
        return 200, {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.url}/authorise",
            "token_endpoint": f"{self.url}/token",
            "jwks_uri": f"{self.url}/keys",
            "registration_endpoint": f"{self.url}/registrations",
            f"{LTI}-platform-configuration": {"product_family_code": self.kind},
            **({"authorization_server": self.audience} if self.kind == "canvas" else {}),
        }

    def _token(self, form):
        self.assertions.append(assertion := self.ours(form["client_assertion"]))
        claims = assertion.claims
        assert (claims["iss"], claims["sub"], claims["aud"]) == (
            self.client_id,
            self.client_id,
            self.audience,
        )
        assert claims["iat"] <= time.time() < claims["exp"]
        assert len({one.claims["jti"] for one in self.assertions}) == len(self.assertions)
        granted = " ".join(
            one for one in form["scope"].split() if one.rpartition("/")[2] not in self.withheld
        )
        self.tokens[token := secrets.token_hex()] = granted
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600, "scope": granted}

    def _members(self, query):
        """Canvas gives 50 a page, whatever is asked. A page of Moodle's may be short before the last."""
        people, start = list(self.people.values()), int(query.get("from", 0))
        end = start + (50 if self.kind == "canvas" else 7 if start == 0 else 100)
        links = f'<{self.url}/members>; rel="first", <{self.url}/members?from={end}&type_id=3>; rel="next"'
        return 200, {"members": people[start:end]}, {"Link": links} if end < len(people) else {}

    def score(self, column, score):
        stamp, last = datetime.fromisoformat(score["timestamp"]), self.grades.get((column, score["userId"]))
        earlier, is_canvas = last and datetime.fromisoformat(last["timestamp"]), self.kind == "canvas"
        assert stamp.tzinfo and "." in score["timestamp"] and "comment" not in score
        if self.people.get(score["userId"], {}).get("roles") != ROLES["student"]:
            return (
                (422, {"errors": "User not found in course or is not a student"}) if is_canvas else (400, "")
            )
        if column in self.unpublished:
            return 422, {"errors": "This assignment is still unpublished"}
        if is_canvas and earlier and stamp < earlier:
            return 400, {"errors": "Provided timestamp is before last updated timestamp"}
        if not is_canvas and earlier and int(stamp.timestamp()) <= int(earlier.timestamp()):
            return 409, ""
        if is_canvas and last and score.get(_CANVAS_SWITCHES, {}).get("new_submission", True):
            return 422, {"errors": "The maximum number of allowed attempts has been reached"}
        if submitted := score.get("submission", {}).get("submittedAt"):
            assert datetime.fromisoformat(submitted) <= datetime.now(UTC)
        self.scores.append(score)
        is_kept = score["gradingProgress"] == "FullyGraded"
        self.grades[column, score["userId"]] = score if is_kept else {"timestamp": score["timestamp"]}
        return 200, {}

    def answer(self, path, query, headers, body):
        assert headers["User-Agent"] == "warpgrade"
        self.requests.append(path)
        bearer = headers.get("Authorization", "").removeprefix("Bearer ")
        if interfering := self.interfere(path):
            return interfering
        if path == "/keys":
            return 200, {"keys": [one.as_dict(private=False) for one in self.keys]}
        if path == "/token":
            return self._token(dict(parse_qsl(body)))
        if path in ("/configuration", "/registrations") and bearer != "once":
            return 401, ""
        if path == "/configuration":
            return self._configuration()
        if path == "/registrations":
            self.description = json.loads(body)
            deployed = {"deployment_id": 1} if self.kind == "moodle" else {}
            return 200, {"client_id": self.client_id, f"{LTI}-tool-configuration": deployed}
        scope = {"/members": "contextmembership.readonly", "/columns": "lineitem.readonly"}.get(path, "score")
        if not self.tokens.get(bearer, "").endswith(scope):
            return 401, ""
        assert self.kind == "canvas" or query["type_id"] == "3"
        if path == "/members":
            return self._members(query)
        if path == "/columns":
            return 200, [{"id": self.at(at), "resourceId": slug} for at, slug in self.columns.items()]
        assert headers["Content-Type"] == "application/vnd.ims.lis.v1.score+json" and path.endswith("/scores")
        column = path.removesuffix("/scores")
        return self.score(column, json.loads(body)) if column in self.columns else (404, "")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        try:
            status, content, *headers = self.server.answer(
                url.path, dict(parse_qsl(url.query)), self.headers, body
            )
        except Exception as error:
            self.server.faults.append(error)
            raise
        if status:  # or the connection is cut
            self.send_response(status)
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

    do_POST = do_GET


@contextlib.contextmanager
def running(kind, site):
    """Fails at the end if a request broke the protocol."""
    with Lms(kind, site) as lms:
        threading.Thread(target=lms.serve_forever, args=(0.02,)).start()
        try:
            yield lms
        finally:
            lms.shutdown()
    assert lms.faults == []
