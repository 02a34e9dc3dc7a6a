import rfc8785
from hypothesis import example, given
from hypothesis import strategies as st

from cardwatch.trust.recipes import canonical

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()


def outcome(serialise, value):
    try:
        return serialise(value)
    except ValueError:
        return None


@given(st.dictionaries(st.text(), SCALARS | st.lists(SCALARS, max_size=2), max_size=3))
@example({"\U0001f600": 1, "\ufb33": 2})
@example({"a": "\x7f\x1f\n\u2028é"})
@example({"a": "\ud800"})
@example({"a": [2**53]})
@example({"a": -0.0, "b": 1e21})
def test_the_bytes_are_those_of_the_rfc8785_library(value):
    assert outcome(canonical, value) == outcome(rfc8785.dumps, value)
