import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joserfc.jwk import KeySet

from support.lms import KEY, MEMBERSHIP, ROLES
from warpgrade.lti.messages import role_among
from warpgrade.lti.signatures import Expected, RefusedLaunchError, verified


def test_only_roles_in_the_course_count():
    cases = {
        "student": [ROLES["student"], ["Learner"], [f"{MEMBERSHIP}#Learner", ROLES["ta"][1]]],
        "ta": [ROLES["ta"], ROLES["ta"][1:], ROLES["ta"] + ROLES["student"]],
        "instructor": [ROLES["instructor"], ["Instructor"], [f"{MEMBERSHIP}#Administrator", "Instructor"]],
        None: [[], ROLES["observer"], ROLES["student"][1:], ["urn:lti:instrole:ims/lis/Instructor"]],
    }
    assert {role: {role_among(one) for one in lists} for role, lists in cases.items()} == {
        one: {one} for one in cases
    }


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "a"]), inner),
    max_leaves=3,
)


@settings(max_examples=150)
@given(
    st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "typ", "jwk"]), JSON) | JSON, st.booleans()
)
def test_any_header_is_refused(header, is_rs256):
    header = header | {"alg": "RS256"} if is_rs256 and isinstance(header, dict) else header
    token = base64.urlsafe_b64encode(json.dumps(header).encode()).decode().rstrip("=") + ".e30.AAAA"
    with pytest.raises(RefusedLaunchError):
        verified(token, lambda afresh: KeySet([KEY]), Expected("i", "c", [], "n", "https://site.example"))
