from __future__ import annotations

import json
import re
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from typing import Any

from . import models

# Longer than the server's longest wait.
_TIMEOUT_SECONDS = 330


class WindlassError(Exception):
    """A refused call or a failed operation."""

    def __init__(self, status: models.Status) -> None:
        super().__init__(status.get("message", ""))
        self.status = status
        #: The gRPC status code.
        self.code = status.get("code", 2)
        #: A stable name such as STALE_ETAG, or "".
        self.reason: str = next((d["reason"] for d in status.get("details", []) if "reason" in d), "")


class Transport:
    def __init__(
        self, url: str, token: str | None = None, *, tls: ssl.SSLContext | None = None, allow_plaintext: bool = False
    ) -> None:
        """A token goes over http:// only to loopback, unless allowed. tls is for a private authority."""
        server = urllib.parse.urlsplit(url)
        if server.scheme not in ("http", "https"):
            raise ValueError("url must start with http:// or https://")
        self._url, self._token = url.rstrip("/"), (token or "").strip()
        # http.client would refuse it too, but would quote it.
        if not re.fullmatch(r"[!-~]*", self._token):
            raise ValueError("token must be one word of plain ASCII")
        local = re.fullmatch(r"localhost|127(\.\d+){3}|::1", server.hostname or "")
        if self._token and server.scheme == "http" and not local and not allow_plaintext:
            raise ValueError("the token would travel unencrypted: use https://, or allow_plaintext=True")
        # $http_proxy must not carry off a token that is meant for this machine.
        proxies = urllib.request.ProxyHandler({} if local else None)
        self._opener = urllib.request.build_opener(proxies, urllib.request.HTTPSHandler(context=tls))

    @staticmethod
    def _escape(name: str) -> str:
        return urllib.parse.quote(name, safe="/")

    @staticmethod
    def _given(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if value is not None}

    def _open(self, method: str, path: str, query: dict[str, Any], body: object, timeout: float | None) -> Any:
        text = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in self._given(query).items()}
        url = f"{self._url}/v1/{path}?{urllib.parse.urlencode(text, doseq=True)}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            return self._opener.open(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            with error:
                if error.headers.get_content_type() == "application/json":
                    raise WindlassError(json.load(error)) from None
            raise

    def _call(self, method: str, path: str, query: dict[str, Any], body: object) -> object:
        with self._open(method, path, query, body, _TIMEOUT_SECONDS) as response:
            return json.load(response)

    def _stream(self, method: str, path: str, query: dict[str, Any], body: object) -> Iterator[object]:
        with self._open(method, path, query, body, None) as response:
            for line in response:
                message = json.loads(line)
                if "error" in message:
                    raise WindlassError(message["error"])
                yield message["result"]
