"""Models that remember: state that goes from one call to the next, and its stored form."""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.session.streams.pushes import TimedStream
    from argand.session.streams.recurrence import Recurrence
    from argand.session.streams.stream import Stream
else:
    __getattr__ = on_demand(__name__)
