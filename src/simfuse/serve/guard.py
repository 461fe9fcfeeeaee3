"""What every request passes first: who may ask, how much they may send, and the headers of the answer."""

import hmac
import ipaddress
import time
from functools import lru_cache

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from simfuse.serve.prometheus import Metrics
from simfuse.serve.refusals import refusal
from simfuse.serve.schemas import MOST_BODY_BYTES

# These hold no data, so they need no key, and another site may link to them.
_OPEN_PATHS = ("/", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/static/", "/docs/")
_POLICY = b"default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_SWAGGER_NEEDS = (
    b"; script-src 'self' 'unsafe-inline'; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
)
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]
_TOO_LARGE = f"The body is past the limit of {MOST_BODY_BYTES:,} bytes: send it in smaller batches."


@lru_cache(16)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, key: str | None, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics
        self._key = key and key.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, path, received = time.perf_counter(), scope["path"], 0
        policy = _POLICY + _SWAGGER_NEEDS if path == "/docs" else _POLICY

        async def receive_bounded() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MOST_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS, (b"content-security-policy", policy)]
                self._metrics.count(path, message["status"], time.perf_counter() - started)
            await send(message)

        answer = self._stopped(path, dict(scope["headers"])) or self._app
        await answer(scope, receive_bounded, send_marked)

    def _stopped(self, path: str, headers: dict[bytes, bytes]) -> JSONResponse | None:
        host = headers.get(b"host", b"").decode("latin-1").lower()
        # A site that points its own name at this machine passes every origin check, but not this one.
        if not self._key and not is_loopback(_without_port(host)):
            return refusal(403, "Host", "Without SIMFUSE_API_KEY, this server answers only to localhost.")
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return None
        if _from_another_site(headers, host):
            return refusal(403, "Origin", "A page on another site may not call this server.")
        if self._key and not self._has_key(headers.get(b"authorization", b"")):
            if path == "/health" and b"authorization" not in headers:
                return JSONResponse({"status": "ok"})  # enough for a probe, which has no secrets
            detail = "Send the API key as `Authorization: Bearer KEY`."
            return refusal(401, "Authorization", detail, {"WWW-Authenticate": "Bearer"})
        length = int(headers.get(b"content-length", 0))
        if length > MOST_BODY_BYTES:
            return refusal(413, "body", _TOO_LARGE)
        has_body = length or b"transfer-encoding" in headers
        if has_body and not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
            return refusal(415, "Content-Type", "Send the body as `Content-Type: application/json`.")
        return None

    def _has_key(self, authorization: bytes) -> bool:
        scheme, _, given = authorization.partition(b" ")
        return hmac.compare_digest(given.strip(), self._key or b"") and scheme.lower() == b"bearer"


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _from_another_site(headers: dict[bytes, bytes], host: str) -> bool:
    """Browsers say so themselves, which holds behind a proxy too. Over plain HTTP they give only an origin."""
    if (site := headers.get(b"sec-fetch-site")) is not None:
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.decode("latin-1").lower().partition("://")[2] != host
