from hypothesis import example, given
from hypothesis import strategies as st

from kernwatch.model.times import LATEST, MINUTE, to_datetime, to_rfc3339


@given(st.integers(-LATEST, 2 * LATEST))
@example(MINUTE - 1)
@example(MINUTE)
def test_a_time_is_written_as_the_standard_library_would(wall):
    assert to_rfc3339(wall) == f"{to_datetime(wall):%Y-%m-%dT%H:%M:%S.%fZ}"
