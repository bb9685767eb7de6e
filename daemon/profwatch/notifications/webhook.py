"""One POST, signed as the Standard Webhooks specification says. It follows no redirect."""

from __future__ import annotations

import base64
import contextlib
import hmac
import http.client
import socket
import ssl
import threading
import time
from urllib.parse import unquote_to_bytes, urlsplit

from .. import __version__
from ..settings.notifications import Receiver, signing_key
from .receivers import NotDelivered

_LONGEST_SECRET = 4096


def send(receiver: Receiver, event_id: str, body: bytes) -> None:
    url, now = urlsplit(receiver.url or ""), str(int(time.time()))
    signature = hmac.digest(_key(receiver), f"{event_id}.{now}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": f"profwatch/{__version__}",
        "webhook-id": event_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    if url.username is not None:
        pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        headers["Authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    connection = kind(url.hostname or "", url.port or kind.default_port, timeout=receiver.timeout)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    status = _post(connection, path, body, headers, receiver.timeout)
    if not 200 <= status < 300:
        hint = ", and redirects are not followed" if 300 <= status < 400 else ""
        raise NotDelivered(f"it answered with the status {status}{hint}")


def _post(
    connection: http.client.HTTPConnection,
    path: str,
    body: bytes,
    headers: dict[str, str],
    seconds: float,
) -> int:
    late = threading.Event()

    def hang_up() -> None:
        """A socket's own timeout starts anew with each byte that trickles in."""
        late.set()
        with contextlib.suppress(OSError, AttributeError):
            connection.sock.shutdown(socket.SHUT_RDWR)

    timer = threading.Timer(seconds, hang_up)
    timer.daemon = True
    timer.start()
    try:
        connection.connect()
        if not late.is_set():
            connection.request("POST", path, body, headers)
            with connection.getresponse() as response:
                if not late.is_set():
                    return response.status
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        if not (late.is_set() or isinstance(error, TimeoutError)):
            raise NotDelivered(_cause(error)) from None
    finally:
        timer.cancel()
        connection.close()
    raise NotDelivered(f"it did not answer within {seconds:g} s")


def _cause(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be reached ({error.strerror})"
    return f"it gave no HTTP answer ({type(error).__name__})"


def _key(receiver: Receiver) -> bytes:
    if receiver.secret_file is None:
        return signing_key((receiver.secret or "").encode())
    try:
        with receiver.secret_file.open("rb") as stream:
            return signing_key(stream.read(_LONGEST_SECRET).strip())
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise NotDelivered(f"the secret in {receiver.secret_file} is unusable ({cause})") from None
