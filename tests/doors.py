"""The three ways into mien behind one interface, so that a case is written once and tried through each."""

from contextlib import contextmanager

import mien
from mien.records import match_record, verdict_record


class Refused(Exception):
    """An error that reached the user as it should: as one line, and not as a crash."""

    def __init__(self, message):
        assert "\n" not in message.strip()
        super().__init__(message)


class Library:
    def __init__(self, gallery):
        self._gallery = gallery

    def identify(self, file):
        with self._refusals():
            return [match_record(match) for match in self._gallery.identify(file)]

    def verify(self, a, b):
        with self._refusals():
            return verdict_record(self._gallery.engine.verify(a, b))

    def enroll(self, name, file):
        with self._refusals():
            self._gallery.enroll(name, file)

    def forget(self, name):
        with self._refusals():
            self._gallery.remove(name)

    def names(self):
        return [person.name for person in self._gallery.people()]

    @contextmanager
    def _refusals(self):
        try:
            yield
        except mien.MienError as error:
            raise Refused(str(error)) from error


class CommandLine:
    def __init__(self, run):
        self._run = run

    def identify(self, file):
        try:
            return self._records("identify", file)
        except Refused as refusal:
            if "no face found" in str(refusal):
                return []
            raise

    def verify(self, a, b):
        return self._records("verify", a, b)[0]

    def enroll(self, name, file):
        self._records("enroll", name, file)

    def forget(self, name):
        self._records("forget", name)

    def names(self):
        return [record["name"] for record in self._records("people")]

    def _records(self, *arguments):
        result = self._run(*arguments, "--json")
        if result.code == 2:
            raise Refused(result.err)
        decision = result.records[0]["decision"] if arguments[0] == "verify" else "same"
        assert result.code == {"same": 0, "different": 1, "unsure": 3}[decision]
        return result.records


class Http:
    def __init__(self, client):
        self._client = client

    def identify(self, file):
        return self._send("POST", "identify", {"file": file})["faces"]

    def verify(self, a, b):
        return self._send("POST", "verify", {"file": a, "other": b})

    def enroll(self, name, file):
        self._send("POST", "people", {"file": file}, data={"name": name})

    def forget(self, name):
        self._send("DELETE", "people", {}, params={"name": name})

    def names(self):
        return [person["name"] for person in self._send("GET", "people", {})["people"]]

    def _send(self, method, route, files, **options):
        uploads = {field: (path.name, path.read_bytes()) for field, path in files.items()}
        reply = self._client.request(method, f"/v1/{route}", files=uploads or None, **options)
        if 400 <= reply.status_code < 500:
            raise Refused(reply.json()["message"])
        return reply.raise_for_status().json()
