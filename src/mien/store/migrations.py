"""The tables, as numbered steps from an empty database. A gallery's format is the number of steps that it has had.

A released step never changes: add another. A column that says anything about a person comes after {private} and is in
no index (sqlite.py says why). Look-ups go by `bucket`, a 16-bit hash of the name or crop, too short to tell whose.
"""

from typing import NamedTuple

from mien.errors import StoreError
from mien.store.database import Database, ReadOnlyError
from mien.store.templates import TemplateTables


class Migration(NamedTuple):
    sql: str
    postgres_sql: str = ""
    """Storage hints: embeddings stay in their rows, where a scan finds them, and neither PNG nor codes compress."""


_PEOPLE_AND_FACES = Migration(
    """
    CREATE TABLE mien_state (
        format INTEGER NOT NULL, people {id} NOT NULL, faces {id} NOT NULL,
        last_person {id} NOT NULL, last_face {id} NOT NULL, last_removal {id} NOT NULL
    );
    CREATE TABLE mien_people (id {id} PRIMARY KEY, bucket INTEGER NOT NULL, {private} name TEXT NOT NULL);
    CREATE TABLE mien_faces (
        id {id} PRIMARY KEY, person {id} NOT NULL REFERENCES mien_people ON DELETE CASCADE, bucket INTEGER NOT NULL,
        {private} digest {bytes} NOT NULL, crop {bytes} NOT NULL
    );
    CREATE TABLE mien_encodings (
        face {id} NOT NULL REFERENCES mien_faces ON DELETE CASCADE, encoder TEXT NOT NULL,
        {private} quality DOUBLE PRECISION NOT NULL, embedding {vector} NOT NULL,
        PRIMARY KEY (face, encoder)
    );
    CREATE TABLE mien_blocks (
        block {id} NOT NULL, encoder TEXT NOT NULL, {private} faces {bytes} NOT NULL, codes {bytes} NOT NULL,
        PRIMARY KEY (block, encoder)
    );
    CREATE TABLE mien_removals (id {id} PRIMARY KEY, face {id} NOT NULL);
    CREATE INDEX mien_people_by_name ON mien_people (bucket);
    CREATE INDEX mien_faces_by_person ON mien_faces (person, bucket);
    INSERT INTO mien_state VALUES (1, 0, 0, 0, 0, 0)
    """,
    """
    ALTER TABLE mien_encodings ALTER embedding SET STORAGE MAIN;
    ALTER TABLE mien_faces ALTER crop SET STORAGE EXTERNAL;
    ALTER TABLE mien_blocks ALTER codes SET STORAGE EXTERNAL
    """,
)

# The renamed columns also stop a mien that opened format 1, and is still running, from adding faces without templates.
_TEMPLATES = Migration(
    """
    DROP TABLE mien_blocks;
    DROP TABLE mien_removals;
    ALTER TABLE mien_state RENAME COLUMN last_removal TO revision;
    ALTER TABLE mien_state RENAME COLUMN last_face TO last_face_id;
    CREATE TABLE mien_encoders (encoder TEXT PRIMARY KEY, faces {id} NOT NULL);
    INSERT INTO mien_encoders SELECT encoder, count(*) FROM mien_encodings GROUP BY encoder;
    CREATE TABLE mien_templates (
        person {id} NOT NULL REFERENCES mien_people ON DELETE CASCADE, encoder TEXT NOT NULL, number INTEGER NOT NULL,
        {private} quality DOUBLE PRECISION NOT NULL, length DOUBLE PRECISION NOT NULL, embedding {vector} NOT NULL,
        PRIMARY KEY (person, encoder, number)
    );
    CREATE TABLE mien_template_blocks (
        encoder TEXT NOT NULL, block {id} NOT NULL, revision {id} NOT NULL,
        {private} people {bytes} NOT NULL, codes {bytes} NOT NULL,
        PRIMARY KEY (encoder, block)
    );
    CREATE INDEX mien_faces_by_crop ON mien_faces (bucket)
    """,
    """
    ALTER TABLE mien_templates ALTER embedding SET STORAGE MAIN;
    ALTER TABLE mien_template_blocks ALTER codes SET STORAGE EXTERNAL
    """,
)

MIGRATIONS = [_PEOPLE_AND_FACES, _TEMPLATES]


def format_of(database: Database) -> int:
    """0 for a database without mien's tables. A format that this version cannot read is an error."""
    if not database.has_tables():
        return 0
    found = database.run("SELECT max(format) FROM mien_state")[0][0]
    if not isinstance(found, int) or found < 1:
        raise StoreError(f"{database.label}: the gallery is damaged (it has no format version)")
    if found > len(MIGRATIONS):
        raise StoreError(
            f"{database.label}: gallery format {found} is from a newer mien; this reads up to {len(MIGRATIONS)}"
        )
    return found


def migrate(database: Database) -> None:
    """Bring a database to the newest format in one transaction, so that a kill leaves it as it was."""
    if (found := format_of(database)) == len(MIGRATIONS):
        return
    try:
        with database.writing():
            # Another process may have done it while this one waited for its turn.
            if steps := MIGRATIONS[format_of(database) :]:
                for step in steps:
                    _apply(step, database)
                TemplateTables(database).rebuild()
                database.run("UPDATE mien_state SET format = ?", len(MIGRATIONS))
    except ReadOnlyError as error:
        if not found:
            raise
        raise ReadOnlyError(
            f"{database.label}: this gallery is in the older format {found}, and is read-only; to upgrade it, run "
            "`mien people` on it once with the right to write, or copy it with `mien people import THIS --gallery NEW`"
        ) from error


def _apply(step: Migration, database: Database) -> None:
    script = f"{step.sql};{step.postgres_sql if database.dialect == 'postgres' else ''}"
    for statement in filter(str.strip, script.split(";")):
        database.run(statement.format(**database.types))
