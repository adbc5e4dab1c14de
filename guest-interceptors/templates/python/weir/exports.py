"""The module's entry point. It implements the world "interceptor" of wit/interceptor.wit with guest.Guest."""

import os
import random
import time
import traceback
from typing import Any, NoReturn

from componentize_py_types import Err
from wit_world.imports import types

import weir
from guest import Guest

# strptime imports its parser on first use, and nothing can be imported once the module is built.
time.strptime("2000", "%Y")

# The bindings create a new Events object for each call, so the guest is kept in a global.
_guest: Guest


class Events:
    def configure(self, pairs: list[Any]) -> object:
        global _guest
        # The build takes a snapshot of the interpreter's memory, so without a new seed every instance would draw the
        # same numbers.
        random.seed(weir.random())
        settings = weir.Settings({pair.key: pair.value for pair in pairs})
        try:
            _guest = Guest(settings)
            settings._refuse_the_rest()
        except weir.SettingError as error:
            raise Err(str(error)) from None
        except Exception as error:
            _fail(error)
        return types.Traits(stateless=bool(getattr(_guest, "stateless", False)))

    def intercept(self, events: list[Any]) -> list[weir.Outcome]:
        try:
            outcomes = [_guest.intercept(weir.Event({h.name: h.value for h in e.headers}, e.body)) for e in events]
            for kind in {type(outcome) for outcome in outcomes}:
                if not kind.__name__.startswith("Outcome_"):
                    raise TypeError(f"intercept returned {kind.__name__}, where an outcome such as weir.keep() is due")
        except Exception as error:
            _fail(error)
        return outcomes

    def close(self) -> None:
        try:
            getattr(_guest, "close", lambda: None)()
        except Exception as error:
            _fail(error)


def _fail(error: Exception) -> NoReturn:
    """Logs the exception and the places that it passed through, and then ends the instance."""
    frames = traceback.walk_tb(error.__traceback__)
    places = [f" at {os.path.basename(frame.f_code.co_filename)}:{line}" for frame, line in frames]
    weir.log("error", f"{type(error).__name__}: {error}{','.join(reversed(places[1:]))}")
    os._exit(1)
