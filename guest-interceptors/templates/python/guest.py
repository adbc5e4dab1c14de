"""Tidies a log: drops repeats, splits lines at "|", and notes each line's length."""

# Put every import here at the top. The built module contains only the Python modules that are loaded at import time.
import weir


class Guest:
    # Set this to True if no outcome depends on earlier events. The agent then runs an instance on each core.
    stateless = False

    def __init__(self, settings: weir.Settings) -> None:
        """Reads the settings. A configured key that this method does not ask for is an error."""
        self.header = settings.text("header", "length")
        self.max_length = settings.integer("maxLength", 1 << 20)
        self.previous: bytes | None = None
        if self.max_length < 1:
            raise weir.SettingError("maxLength", "no event would pass", "write 1 or more")

    def intercept(self, event: weir.Event) -> weir.Outcome:
        """Decides whether to keep, change, drop or reject one event."""
        body = event.body
        if len(body) > self.max_length:
            return weir.reject("longer than maxLength")
        if body == self.previous:
            weir.count("repeats", 1)
            return weir.drop()
        self.previous = body
        if body.startswith(b"#"):
            return weir.keep()
        if b"|" in body:
            return weir.replace(weir.Event(event.headers, part) for part in body.split(b"|"))
        return weir.set_headers({self.header: str(len(body))})
