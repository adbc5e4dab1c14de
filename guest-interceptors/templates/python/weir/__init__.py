"""The library for a Python guest: the outcomes of an event, settings, and the agent's services.

The contract behind the library is wit/interceptor.wit.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NewType

from wit_world.exports import events
from wit_world.imports import host, types


@dataclass(slots=True)
class Event:
    """The guest's own copy of an event, to keep or change. Changes reach the agent only through `replace`."""

    headers: dict[str, str]
    body: bytes
    """The body may hold any bytes, and need not be UTF-8."""


Outcome = NewType("Outcome", object)
"""What becomes of one event. Make an outcome with `keep`, `set_headers`, `replace`, `drop` or `reject`."""


def keep() -> Outcome:
    """Passes the event on as it arrived."""
    return Outcome(events.Outcome_Keep())


def set_headers(headers: Mapping[str, str]) -> Outcome:
    """Passes the event on with these headers set. The event keeps its other headers."""
    return Outcome(events.Outcome_SetHeaders(_lower(headers)))


def replace(replacements: Iterable[Event]) -> Outcome:
    """Replaces the event with these events. The new events have only the headers given here."""
    # memoryview makes a number an error. bytes alone would turn the number into that many zeros.
    lowered = [types.Event(_lower(event.headers), bytes(memoryview(event.body))) for event in replacements]
    return Outcome(events.Outcome_Replace(lowered))


def drop() -> Outcome:
    """Discards the event on purpose."""
    return Outcome(events.Outcome_Discard())


def reject(reason: str) -> Outcome:
    """Sends the event to the dead letters."""
    return Outcome(events.Outcome_Reject(_text(reason)))


class SettingError(Exception):
    """Stops the guest from being used. The agent shows the problem, and any help, at the key's file and line."""

    def __init__(self, key: str, problem: str, help: str = "") -> None:
        super().__init__(f"{key}: {problem}\nhelp: {help}" if help else f"{key}: {problem}")


class Settings:
    """The keys under the interceptor's name."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self._known: list[str] = []

    def text(self, key: str, fallback: str) -> str:
        self._known.append(key)
        return self._values.get(key, fallback)

    def integer(self, key: str, fallback: int) -> int:
        text = self.text(key, str(fallback))
        try:
            return int(text)
        except ValueError:
            raise SettingError(key, f'"{text}" is not a whole number') from None

    def _refuse_the_rest(self) -> None:
        for key in self._values:
            if key not in self._known:
                raise SettingError(key, "no such setting", f"the keys are: {', '.join(self._known)}")


def log(level: Literal["debug", "info", "warn", "error"], message: str) -> None:
    """Writes to the agent's log, as `print` does."""
    host.log(host.Level[level.upper()], _text(message))


def count(name: str, amount: int) -> None:
    """Adds to a counter that the agent reports among its metrics. Keep to a small, fixed set of names."""
    host.count(name, amount)


def now() -> int:
    """Milliseconds since the epoch."""
    return int(host.now())


def time_zone() -> str:
    """The name of the agent's zone."""
    return str(host.time_zone())


def utc_offset(zone: str, epoch_seconds: int) -> int | None:
    """A zone's offset at an instant, in seconds east of UTC, or None if there is no such zone."""
    offset: int | None = host.utc_offset(zone, epoch_seconds)
    return offset


def random() -> int:
    """64 random bits."""
    return int(host.random())


def agent_info(key: str) -> str | None:
    """A fact about the agent: "name", "hostname", "fqdn" or "ip"."""
    fact: str | None = host.agent_info(key)
    return fact


def read_data(name: str) -> bytes | None:
    """The file that the configuration grants with `wasm.data.<name>`."""
    contents: bytes | None = host.read_data(name)
    return contents


def _lower(headers: Mapping[str, str]) -> list[object]:
    return [types.Header(_text(name), _text(value)) for name, value in headers.items()]


def _text(value: object) -> str:
    # The bindings would trap on a value that is not a str, without saying where the value came from.
    if not isinstance(value, str):
        raise TypeError(f"{value!r} is not a str")
    return value
