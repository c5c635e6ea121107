import base64
import threading

import pytest
from loopback import posted, reply, serving

import mien
from mien.video.sinks import webhook
from mien.video.sinks.webhook import Webhook


def test_events_wait_in_order_while_the_receiver_is_down(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "RETRY_WAITS", (0.01, 0.02))
    statuses, got, done = iter([503, 429]), [], threading.Event()

    def receiver(request, _):
        event, status = posted(request), next(statuses, 204)
        if status == 204:
            got.append((event["n"], request.path, request.headers["Authorization"]))
            done.set()
        reply(request, status)

    with serving(receiver) as host:
        hook = Webhook(f"http://me:hunter%402@{host}/secret?a=1")
        for n in range(3):
            hook.add({"n": n})
        assert done.wait(30)
        hook.close()
    assert got == [(n, "/secret?a=1", f"Basic {base64.b64encode(b'me:hunter@2').decode()}") for n in range(3)]
    assert caplog.messages == [f"the webhook at http://{host} is not taking events (HTTP 503)"]


@pytest.mark.parametrize("status", [302, 404])
def test_a_refused_event_does_not_block_the_next(caplog, status):
    got = []

    def receiver(request, _):
        got.append(posted(request)["n"])
        reply(request, 200 if got[-1] else status)

    with serving(receiver) as host:
        hook = Webhook(f"http://{host}")
        hook.add({"n": 0})
        hook.add({"n": 1})
        hook.close()
    assert got == [0, 1]
    assert "did not get 1 of 2 events" in caplog.text


def test_a_receiver_that_never_answers_holds_nothing_up(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "TIMEOUT", 0.2)
    with serving(lambda _, ending: ending.wait()) as host:
        hook = Webhook(f"http://{host}")
        for n in range(2 * webhook.MAX_WAITING):
            hook.add({"n": n})
        hook.close()
    assert "did not get 2000 of 2000 events" in caplog.text


@pytest.mark.parametrize("url", ["file:///hunter2", "hook.test/hunter2", "http://me:hunter2/", "http:///hunter2"])
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(mien.MienError, match="a webhook is a URL") as error:
        Webhook(url)
    assert "hunter2" not in str(error.value)
