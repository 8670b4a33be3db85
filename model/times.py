"""Times are whole microseconds inside kernwatch, and RFC 3339 in events."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

LATEST = 2**57  # the year 6536, which leaves room to add a deadline
Micros = Annotated[int, Meta(ge=0, le=LATEST)]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def micros(seconds: float) -> int:
    return round(seconds * SECOND)


def from_datetime(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(microseconds=1)


def to_datetime(wall: int) -> datetime:
    return _EPOCH + timedelta(microseconds=min(max(wall, 0), LATEST))


@lru_cache(maxsize=256)  # each event of an incident repeats the times of its evidence
def to_rfc3339(wall: int) -> str:
    minutes, rest = divmod(min(max(wall, 0), LATEST), MINUTE)
    digits = str(rest).zfill(8)
    return f"{_minute(minutes)}:{digits[:2]}.{digits[2:]}Z"


@lru_cache(maxsize=1024)  # making a datetime is most of the cost
def _minute(minutes: int) -> str:
    return to_datetime(minutes * MINUTE).isoformat()[:16]


def from_rfc3339(text: str) -> int:
    return from_datetime(datetime.fromisoformat(text))


def in_words(seconds: float) -> str:
    """`30 seconds`, `60 minutes`, `24 hours`: the largest unit that gives a whole number above one."""
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds > size and seconds % size == 0:
            return f"{seconds / size:g} {unit}"
    return "1 second" if seconds == 1 else f"{seconds:g} seconds"


def roughly(seconds: float) -> str:
    """`45 s`, `9 min 58 s`, `1 h 59 min`, `3 d 4 h`: the two largest units."""
    minutes, s = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (s, "s")]
    first = next((place for place, (count, _) in enumerate(parts) if count), 3)
    return " ".join(f"{count:,} {unit}" for count, unit in parts[first : first + 2] if count) or "0 s"
