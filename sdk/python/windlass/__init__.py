"""A typed client of the Windlass API. Resources are plain dicts, spelled as in its JSON."""

from __future__ import annotations

import math
import time

from . import models
from ._methods import Methods
from ._transport import WindlassError

__all__ = ["Client", "WindlassError", "models"]

# Short enough for the proxies in between.
_POLL_SECONDS = 25
_UNAVAILABLE = 14


class Client(Methods):
    """Client("https://windlass.example.com", token)"""

    def wait(self, operation: models.Operation, timeout: float = math.inf) -> models.Operation:
        """Returns the operation once it has succeeded.

        Raises WindlassError if it failed, and TimeoutError after timeout seconds, while the work goes on.
        It outlasts a restart of the server.
        """
        deadline = time.monotonic() + timeout
        trouble: Exception | None = None
        while not operation.get("done"):
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"{operation['name']} is not done") from trouble
            try:
                operation, trouble = self.wait_operation(operation["name"], timeout=f"{min(left, _POLL_SECONDS):.3f}s"), None
            except (OSError, WindlassError) as error:
                if not _passes(error):
                    raise
                trouble = error
                time.sleep(min(left, 1))
        if "error" in operation:
            raise WindlassError(operation["error"])
        return operation


def _passes(error: Exception) -> bool:
    if isinstance(error, WindlassError):
        return error.code == _UNAVAILABLE
    # A proxy's answer has an HTTP status, and a broken connection has none.
    return getattr(error, "status", 503) in (502, 503, 504)
