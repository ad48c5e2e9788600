"""One POST to the service, from a page or a worker. There are no sockets, and a store's calls cannot await."""

from __future__ import annotations

from importlib import import_module

from longsave.stores.server.base import Interrupted

_REDIRECT = 307


class Link:
    def __init__(self, url: str, headers: dict[str, str], timeout: float) -> None:
        self._url, self._headers, self._timeout = url, headers, timeout

    def close(self) -> None:
        """The browser owns the connections."""

    def post(self, path: str, body: bytes) -> tuple[int, str, bytes]:
        """The answer's status, media type and body.

        A blocking request cannot refuse a redirect, and within an origin the browser passes the token on. So the token
        is sent only after the same address has answered without one, and without redirecting.
        """
        answer = self._send(path, {}, b"")
        return answer if answer[0] == _REDIRECT else self._send(path, self._headers, body)

    def _send(self, path: str, headers: dict[str, str], body: bytes) -> tuple[int, str, bytes]:
        js, ffi = import_module("js"), import_module("pyodide.ffi")
        url, request = js.URL.new(self._url + path).href, js.XMLHttpRequest.new()
        request.open("POST", url, False)
        # A page's blocking request can have no timeout, and gives only text. This makes each byte a character.
        request.overrideMimeType("text/plain; charset=x-user-defined")
        if not hasattr(js, "document"):
            request.timeout = self._timeout * 1000 + len(body) // 50
        for name, value in headers.items():
            request.setRequestHeader(name, value)
        try:
            request.send(ffi.to_js(body))
        except ffi.JsException as error:
            raise Interrupted(
                f"{error.name}: the service is out of reach, or does not allow this page's origin"
            ) from None
        if request.responseURL != url:
            return _REDIRECT, "", b""
        media_type = request.getResponseHeader("Content-Type") or ""
        return request.status, media_type, request.responseText.encode("utf-16-le")[::2]
