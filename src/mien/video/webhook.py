"""Posting events to a URL, without ever holding up the caller."""

import base64
import http.client
import json
import logging
import threading
from collections import deque
from urllib.parse import unquote, urlsplit

from mien.errors import MienError
from mien.records import Record
from mien.video.sources import public_address

log = logging.getLogger("mien")

TIMEOUT = 5.0
RETRY_WAITS = (0.5, 30.0)
"""The first wait between tries, and the one at which the doubling stops."""
MAX_WAITING = 1000
WORTH_RETRYING = {408, 425, 429}
"""Besides 5xx. Any other refusal would only come again."""


class Webhook:
    """Sends events in order from a thread of its own, and keeps them while the receiver is down."""

    def __init__(self, url: str) -> None:
        try:
            self._url = urlsplit(url)
            self._port = self._url.port
            is_usable = self._url.scheme in ("http", "https") and self._url.hostname and url.isascii()
        except ValueError:
            is_usable = False
        if not is_usable or " " in url:
            raise MienError("a webhook is a URL such as https://HOST/PATH, with any special characters %-escaped")
        self._name = f"the webhook at {public_address(url)}"
        self._waiting: deque[bytes] = deque(maxlen=MAX_WAITING)
        self._changed = threading.Condition()
        self._closing = False
        self._added = self._delivered = 0
        self._sender = threading.Thread(target=self._run, name="mien-webhook", daemon=True)
        self._sender.start()

    def add(self, record: Record) -> None:
        with self._changed:
            self._waiting.append(json.dumps(record).encode())
            self._added += 1
            self._changed.notify()

    def close(self) -> None:
        """Send what is waiting, for as long as the receiver takes it."""
        with self._changed:
            self._closing = True
            self._changed.notify()
        delivered = -1
        while self._sender.is_alive() and self._delivered > delivered:
            delivered = self._delivered
            self._sender.join(TIMEOUT)
        if missed := self._added - self._delivered:
            log.warning("%s did not get %s of %s events", self._name, missed, self._added)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closing)
                if not self._waiting:
                    return
                body = self._waiting.popleft()
            if not self._deliver(body):
                return

    def _deliver(self, body: bytes) -> bool:
        """Try until the event is taken or refused for good. False if we must close with the receiver still down."""
        wait, longest = RETRY_WAITS
        while True:
            is_last_try = self._closing
            try:
                status = self._post(body)
                if status < 500 and status not in WORTH_RETRYING:
                    if status < 300:
                        self._delivered += 1
                    else:
                        log.warning("%s refused an event (HTTP %s)", self._name, status)
                    return True
                cause = f"HTTP {status}"
            except (OSError, ValueError, http.client.HTTPException) as error:
                cause = getattr(error, "strerror", None) or type(error).__name__
            if wait == RETRY_WAITS[0]:
                log.warning("%s is not taking events (%s)", self._name, cause)
            if is_last_try:
                return False
            with self._changed:
                self._changed.wait_for(lambda: self._closing, wait)
            wait = min(2 * wait, longest)

    def _post(self, body: bytes) -> int:
        """One request to just the host that was named: no proxy, and no redirect."""
        url = self._url
        headers = {"Content-Type": "application/json"}
        if url.username is not None:
            credentials = f"{unquote(url.username)}:{unquote(url.password or '')}".encode()
            headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = kind(str(url.hostname), self._port or kind.default_port, timeout=TIMEOUT)
        try:
            connection.request("POST", (url.path or "/") + (f"?{url.query}" if url.query else ""), body, headers)
            return connection.getresponse().status
        finally:
            connection.close()
