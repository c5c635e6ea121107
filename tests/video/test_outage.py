import itertools
import threading
from contextlib import closing

import pytest
from clips import frames_of, stay, write_clip
from loopback import play, serving, transport_stream

import mien
from mien.errors import StoreError, UnavailableError
from mien.video import moments, watching
from mien.video.tracking import Tracker
from scenes import orl_photo

PLACE = (20, 60)


def test_visits_during_an_outage_of_postgres_are_all_reported(engine, postgres, caplog, monkeypatch, give_up, patient):
    """The database comes back only once the tracker has ended all three visits, so tracking cannot have waited."""
    clip = transport_stream(frames_of(7, *(stay(who, 2 * n, 2 * n + 1, PLACE) for n, who in enumerate((1, 13, 2)))))
    ended, all_ended, end = [], threading.Event(), Tracker.end

    def counted(tracker, time):
        ended.extend(tracks := end(tracker, time))
        if len(ended) == 3:
            all_ended.set()
        return tracks

    def camera(request, ending):
        postgres.crash()
        try:
            play(request, ending, clip, 0.3)
            all_ended.wait(40)
            while "visits wait" not in caplog.text and not ending.wait(0.1):
                pass
        finally:
            postgres.start()
        ending.wait()

    monkeypatch.setattr(Tracker, "end", counted)
    monkeypatch.setattr("mien.video.decoding.NETWORK_TIMEOUTS", (60, 60))
    with mien.Gallery(postgres.new_gallery(), engine) as gallery, serving(camera) as host:
        gallery.enroll_many([("Ada", orl_photo(1)), ("Ben", orl_photo(2))])
        with closing(mien.watch(f"http://{host}", gallery, gap=0.5, stop=give_up)) as visits:
            first = next(visits)
            assert all_ended.is_set()
            assert [visit.name for visit in (first, *itertools.islice(visits, 2))] == ["Ada", None, "Ben"]
    down, back = (record.getMessage() for record in caplog.records if record.name == "mien")
    assert (down.endswith("visits wait until it is back"), back.endswith("is back")) == (True, True)


@pytest.mark.parametrize(("error", "words"), [(UnavailableError, "were not reported"), (StoreError, "down$")])
def test_a_run_ends_on_a_lasting_error_or_once_stopped(gallery, tmp_path, monkeypatch, error, words):
    stop = threading.Event()

    def match(*_, **__):
        stop.set()
        raise error("down")

    monkeypatch.setattr(gallery, "match", match)
    monkeypatch.setattr(watching, "LAST_WAIT", 0)
    with pytest.raises(error, match=words):
        list(mien.watch(write_clip(tmp_path / "a.mp4", frames_of(1, stay(1, 0, 1, PLACE))), gallery, stop=stop))


def test_a_caller_that_waits_loses_frames_but_no_ended_track():
    made = threading.Event()

    def source():
        yield from (moments.Moment(n, [n] if n % 100 == 99 else [], []) for n in range(1000))
        made.set()
        raise mien.MienError("cut off")

    ahead = moments.ahead(source())
    got = [next(ahead)]
    assert made.wait(30)
    with pytest.raises(mien.MienError, match="cut off"):
        got.extend(ahead)
    assert [track for moment in got for track in moment.ended] == list(range(99, 1000, 100))
    assert len(got) <= 11 + moments.BEHIND
