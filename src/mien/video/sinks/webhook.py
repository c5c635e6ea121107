"""Posting events to a URL, without ever holding up the caller."""

import json
import logging
import ssl
import threading
from collections import deque

import httpx

from mien.errors import MienError
from mien.records import Record
from mien.video.sources import public_address

log = logging.getLogger("mien")

TIMEOUT = 5.0
RETRY_WAITS = (0.5, 30.0)
"""The first wait between tries, and the one at which the doubling stops."""
MAX_WAITING = 1000
HEADERS = {"Content-Type": "application/json"}
WORTH_RETRYING = {408, 425, 429}
"""Besides 5xx. Any other refusal would only come again."""


class Webhook:
    """Sends events in order from a thread of its own, and keeps them while the receiver is down."""

    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url)
            is_usable = self._url.scheme in ("http", "https") and self._url.host and (self._url.port or 0) < 2**16
        except (httpx.InvalidURL, ValueError):
            is_usable = False
        if not is_usable or " " in url:
            raise MienError("a webhook is a URL such as https://HOST/PATH, with any special characters %-escaped")
        self._name = f"the webhook at {public_address(url)}"
        # Faces go to just the host that was named: no proxy, and no redirect. The system says which CAs to trust.
        self._client = httpx.Client(timeout=TIMEOUT, trust_env=False, verify=ssl.create_default_context())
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
        with self._client:
            while (body := self._next()) and self._deliver(body):
                pass

    def _next(self) -> bytes | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing)
            return self._waiting.popleft() if self._waiting else None

    def _deliver(self, body: bytes) -> bool:
        """Try until the event is taken or refused for good. False if we must close with the receiver still down."""
        wait, longest = RETRY_WAITS
        while True:
            is_last_try = self._closing
            try:
                # The reply's body is not read, since it could be endless.
                with self._client.stream("POST", self._url, content=body, headers=HEADERS) as reply:
                    status = reply.status_code
                if status < 500 and status not in WORTH_RETRYING:
                    if status < 300:
                        self._delivered += 1
                    else:
                        log.warning("%s refused an event (HTTP %s)", self._name, status)
                    return True
                cause = f"HTTP {status}"
            except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
                cause = str(error) if isinstance(error, httpx.ConnectError) else type(error).__name__
            if wait == RETRY_WAITS[0]:
                log.warning("%s is not taking events (%s)", self._name, cause)
            if is_last_try:
                return False
            with self._changed:
                self._changed.wait_for(lambda: self._closing, wait)
            wait = min(2 * wait, longest)
