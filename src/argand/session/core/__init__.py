"""From a caller's arguments to an engine, and from its outputs to the caller's result."""

from typing import TYPE_CHECKING

from argand.types.lazy import on_demand

if TYPE_CHECKING:
    from argand.session.core.calling import Caller
else:
    __getattr__ = on_demand(__name__)
