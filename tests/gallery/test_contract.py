"""What a gallery does, whichever store holds it."""

import io
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mien
from galleries import at_cosine, made_up
from mien import samples
from mien.gallery import Enrolment, Person, Totals, codes, mirror
from mien.gallery.errors import BadNameError, ConflictError, NotEnrolledError, PoorFaceError, StoreError
from scenes import LANDSCAPE, scaled


def names(gallery):
    return [person.name for person in gallery.people()]


def who(gallery, *faces):
    return [match.name for match in gallery.match(faces)]


def test_one_photo_enrols_a_person(gallery):
    gallery.enroll("Ada", samples.SUBJECT_10)
    (match,) = gallery.identify(samples.SUBJECT_10_AGAIN)
    assert (match.name, match.decision) == ("Ada", "same")
    assert match.similarity >= match.threshold
    assert [(m.name, m.decision) for m in gallery.identify(samples.HOPPER)] == [(None, "different")]
    assert gallery.identify(LANDSCAPE) == []
    assert gallery.verify("Ada", samples.SUBJECT_10_AGAIN).decision == "same"
    assert gallery.verify("Ada", samples.HOPPER).decision == "different"
    assert gallery.remove("Ada") == 1
    assert gallery.identify(samples.SUBJECT_10_AGAIN)[0].name is None
    assert gallery.totals() == Totals(0, 0)


def test_an_empty_gallery_names_no_one(gallery, face):
    matches = gallery.match([face, replace(face, quality=0.05)])
    assert [(match.name, match.decision) for match in matches] == [(None, "different"), (None, "unsure")]


def test_a_missing_gallery_is_not_made_unasked(location):
    for _ in range(2):
        with pytest.raises(StoreError, match="no gallery here"):
            mien.Gallery(location, create=False)


def test_the_same_picture_is_stored_once(gallery):
    first = gallery.enroll("Ada", samples.SUBJECT_10)
    assert first.new
    assert gallery.enroll("Ada", samples.SUBJECT_10.read_bytes()) == replace(first, new=False)
    assert gallery.totals() == Totals(1, 1)


def test_a_face_belongs_to_one_name_unless_forced(gallery, faces):
    gallery.enroll("Ada", faces[0][0])
    with pytest.raises(ConflictError, match="already enrolled as 'Ada'"):
        gallery.enroll("Twin", faces[0][1])
    assert names(gallery) == ["Ada"]
    gallery.enroll("Twin", faces[0][1], force=True)
    assert gallery.enroll("Twin", at_cosine(faces[0][1], 0.99)).new


@pytest.mark.parametrize("force", [False, True])
def test_a_poor_face_is_refused(gallery, engine, face, force):
    tiny = Image.fromarray(face.crop).resize((9, 9), Image.Resampling.BICUBIC)
    crop = np.asarray(tiny.resize((112, 112), Image.Resampling.BICUBIC))
    with pytest.raises(PoorFaceError, match="too small or blurred"):
        gallery.enroll("Ada", replace(face, crop=crop, quality=engine.encode(crop[None]).qualities[0]), force=force)
    assert names(gallery) == []


def test_a_40_pixel_face_is_good_enough(gallery, engine):
    box = engine.main_face(samples.COLLINS).box
    gallery.enroll("Eileen", scaled(Image.open(samples.COLLINS), 40 / (box[2] - box[0])))
    assert gallery.identify(samples.COLLINS)[0].name == "Eileen"


def test_one_of_several_faces_must_be_chosen(gallery):
    with pytest.raises(mien.AmbiguousFaceError):
        gallery.enroll("Ada", samples.GROUP)
    gallery.enroll("Ada", samples.GROUP, face_index=1)
    assert [match.name for match in gallery.identify(samples.GROUP)][:3] == [None, "Ada", None]


def test_bulk_enrolment_carries_on_past_what_it_refuses(gallery, tmp_path):
    pairs = [
        ("Ada", samples.SUBJECT_10),
        ("Gone", tmp_path / "gone.jpg"),
        ("Rocket", LANDSCAPE),
        ("Alias", samples.SUBJECT_10_AGAIN),
        ("", samples.HOPPER),
        ("Ada", samples.SUBJECT_10),
        ("Grace", samples.HOPPER),
    ]
    heard = []
    results = gallery.enroll_many(pairs, on_result=heard.append)
    kinds = [Enrolment, mien.PictureError, mien.NoFaceError, ConflictError, BadNameError, Enrolment, Enrolment]
    assert [type(result) for result in results] == kinds
    assert all(pairs[i][1].name in str(results[i]) for i in range(1, 5))
    assert heard == results
    assert gallery.totals() == Totals(2, 2)


def test_bulk_enrolment_sees_across_its_batches(gallery, face):
    pairs = [(f"p{i}", made_up(face, i)) for i in range(150)] + [("again", made_up(face, 3))]
    *enrolled, refused = gallery.enroll_many(iter(pairs))
    assert all(result.new for result in enrolled)
    assert "'p3'" in str(refused)
    assert who(gallery, *(face for _, face in pairs[:150])) == [name for name, _ in pairs[:150]]


def test_the_better_of_two_lookalikes_gets_the_name(gallery, face):
    gallery.enroll("Ada", face)
    worse, better = at_cosine(face, 0.8, 1), at_cosine(face, 0.9, 2)
    assert who(gallery, worse) == ["Ada"]
    assert [(m.name, m.decision) for m in gallery.match([worse, better])] == [(None, "different"), ("Ada", "same")]
    gallery.enroll("Twin", at_cosine(worse, 0.78, 3), force=True)
    assert who(gallery, worse, better) == ["Twin", "Ada"]


def test_the_threshold_rises_with_the_gallery_and_with_attempts(gallery, engine, face):
    probe = at_cosine(face, 0.9, 1000)
    gallery.enroll("Ada", face)
    alone = gallery.match([probe])[0].threshold
    assert alone >= engine.verify(probe, face).threshold - 1e-6
    gallery.enroll_many((f"p{i}", made_up(face, i)) for i in range(199))
    crowded = gallery.match([probe])[0].threshold
    assert alone < crowded < gallery.match([probe], attempts=10)[0].threshold


def test_the_threshold_follows_how_alike_the_enrolled_people_are(gallery, engine, face):
    probe = at_cosine(face, 0.9, 1000)
    by_size_alone = engine.matcher.judge(probe.encodings, face.encodings, 120)[0].threshold
    gallery.enroll("Ada", face)
    gallery.enroll_many((f"p{i}", made_up(face, i)) for i in range(119))
    assert gallery.match([probe])[0].threshold < by_size_alone
    poor = replace(probe, quality=0.55)
    unclear = engine.matcher.judge(poor.encodings, face.encodings, 120)[0].threshold
    assert gallery.match([poor])[0].threshold == pytest.approx(unclear)

    gallery.clear()
    gallery.enroll("Ada", face)
    helmet = made_up(face, 2000)
    gallery.enroll_many(((f"p{i}", at_cosine(helmet, 0.55, i)) for i in range(119)), force=True)
    assert gallery.match([probe])[0].threshold > by_size_alone
    assert not any(gallery.match([at_cosine(helmet, 0.55, i)])[0].name for i in range(200, 240))


def test_more_photos_give_an_impostor_no_more_chances(gallery, engine, face):
    probe = at_cosine(face, 0.9, 1000)
    gallery.enroll_many([("Ada", face)] + [("Ada", made_up(face, i)) for i in range(4)])
    assert engine.verify(probe, face).threshold < gallery.verify("Ada", probe).threshold
    assert gallery.match([probe])[0].threshold >= gallery.verify("Ada", probe).threshold - 1e-6


@pytest.mark.parametrize("name", ["O'Neil", "=1+1", "<b>x</b>", "../x", "100% ?", "김 민수", "x'); DROP TABLE a; --"])
def test_names_are_only_text(gallery, face, name):
    gallery.enroll(name, face)
    assert names(gallery) == who(gallery, face) == [name]


def test_there_is_one_jose(gallery, faces):
    gallery.enroll(unicodedata.normalize("NFD", " José "), faces[0][0])
    gallery.enroll("José", faces[0][1])
    assert gallery.people() == [Person("José", (1, 2))]
    assert (gallery.spelling("JOSÉ"), gallery.spelling("Jose")) == ("José", None)
    with pytest.raises(NotEnrolledError, match="did you mean 'José'"):
        gallery.remove("josé")
    assert gallery.remove(unicodedata.normalize("NFD", "José")) == 2


def test_rename_and_merge(gallery, faces):
    gallery.enroll_many([("A", faces[0][0]), ("B", faces[1][0]), ("B", faces[0][0])], force=True)
    assert gallery.rename("A", "Ada") == gallery.rename("Ada", "Ada", merge=True) == Person("Ada", (1,))
    with pytest.raises(ConflictError, match="merge"):
        gallery.rename("B", "Ada")
    with pytest.raises(NotEnrolledError):
        gallery.rename("A", "C")
    assert gallery.rename("B", "Ada", merge=True) == Person("Ada", (1, 2))
    assert gallery.totals() == Totals(1, 2)
    assert who(gallery, faces[1][1]) == ["Ada"]


def test_single_faces_and_people_without_any(gallery, face):
    assert gallery.add_person("Ada") == Person("Ada", ())
    with pytest.raises(ConflictError):
        gallery.add_person("Ada")
    first = gallery.enroll("Ada", face).face_id
    assert np.array_equal(Image.open(io.BytesIO(gallery.picture(first))), face.crop)
    assert np.array_equal(gallery.stored_face(first)[1].embeddings[0], face.embedding)
    assert gallery.remove_face(first) == "Ada"
    for ask in (lambda: gallery.verify("Ada", face), lambda: gallery.picture(first), lambda: gallery.picture(2**70)):
        with pytest.raises(NotEnrolledError):
            ask()
    assert gallery.enroll("Ada", face).face_id > first
    assert gallery.remove_faces([first, first + 1]) == {first + 1: "Ada"}
    assert (gallery.clear(), gallery.totals()) == (1, Totals(0, 0))


@pytest.mark.parametrize("loaded", [False, True])
def test_the_next_query_knows_of_changes_made_elsewhere(gallery, location, engine, faces, loaded):
    if loaded:
        gallery.load()
    with mien.Gallery(location, engine) as elsewhere:
        elsewhere.enroll_many([("Ada", faces[0][0]), ("Bob", faces[1][0])])
        assert who(gallery, faces[0][1], faces[1][1]) == ["Ada", "Bob"]
        elsewhere.rename("Ada", "Augusta")
        elsewhere.remove("Bob")
        elsewhere.enroll("Cy", faces[2][0])
        assert who(gallery, faces[0][1], faces[1][1], faces[2][1]) == ["Augusta", None, "Cy"]


def test_catching_up_reads_only_what_changed(gallery, face, monkeypatch):
    gallery.enroll_many((f"p{i}", made_up(face, i)) for i in range(20))
    gallery.load()
    added, add = [], mirror.Index.add
    monkeypatch.setattr(mirror.Index, "add", lambda self, ids, *rest: (added.extend(ids), add(self, ids, *rest)))
    gallery.remove("p3")
    gallery.enroll("Ada", face)
    assert who(gallery, face) == ["Ada"]
    assert added == [21]


def test_another_pack_fills_in_its_own_embeddings(gallery, location, other_engine):
    gallery.enroll_many([("Ada", samples.SUBJECT_10), ("Eileen", samples.COLLINS)])
    with mien.Gallery(location, other_engine) as other:
        assert other.verify("Ada", samples.SUBJECT_10_AGAIN).decision == "same"
        assert other_engine.encoded == 1
        assert other.identify(samples.COLLINS)[0].similarity == pytest.approx(1, abs=1e-3)
        other.enroll("Grace", samples.HOPPER)
        assert gallery.identify(samples.HOPPER)[0].name == "Grace"
        assert gallery.identify(samples.COLLINS)[0].name == "Eileen"
    with mien.Gallery(location, other_engine) as other:
        other.load()
    assert other_engine.encoded == 2


def test_stopped_encoding_resumes(gallery, location, other_engine, face, monkeypatch):
    gallery.enroll_many((f"p{i}", made_up(face, i)) for i in range(6))
    monkeypatch.setattr(mirror, "CROPS_AT_ONCE", 2)
    encode = other_engine.encode
    with monkeypatch.context() as patch, mien.Gallery(location, other_engine) as other:
        patch.setattr(
            other_engine, "encode", lambda crops, **how: encode(crops, **how) if other_engine.encoded < 4 else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            other.load()
    with mien.Gallery(location, other_engine) as other:
        other.load()
    assert other_engine.encoded == 6


def test_blocks_of_codes_follow_every_change(gallery, location, engine, other_engine, face, monkeypatch):
    monkeypatch.setattr(codes, "BLOCK_FACES", 4)
    people = {f"p{i}": made_up(face, i) for i in range(14)}
    gallery.enroll_many(people.items())
    with mien.Gallery(location, other_engine) as other:
        other.load()
    assert len(gallery._store._run("SELECT 1 FROM mien_blocks")) == 6
    erased = ["p1", "p4", "p5", "p6", "p7", "p12"]
    for name in erased:
        gallery.remove(name)
    assert gallery._store._run("SELECT sum(length(codes)) FROM mien_blocks")[0][0] == 2 * 7 * len(face.embedding)
    with mien.Gallery(location, engine) as fresh:
        assert who(fresh, *people.values()) == [None if name in erased else name for name in people]


def test_a_learned_head_chooses_the_shortlist(gallery, engine, face, monkeypatch):
    gallery.enroll_many([(f"p{i}", made_up(face, i)) for i in range(30)])
    gallery.enroll("Opposite", replace(face, embedding=-face.embedding))
    judge = mien.Engine(engine.pack).matcher.judge
    monkeypatch.setattr(engine.matcher, "policy", mien.Policy(head="l1"))
    monkeypatch.setattr(engine.matcher, "scores", lambda a, b, every_pair: -a @ b.T)
    monkeypatch.setattr(engine.matcher, "judge", lambda a, b, among: judge(a, b._replace(embeddings=-b[0]), among))
    assert who(gallery, face) == ["Opposite"]


def test_export_and_import_move_people_between_stores(gallery, engine, faces, tmp_path):
    with mien.Gallery(tmp_path / "source.db", engine) as source:
        source.enroll_many([("José", faces[0][0]), ("José", faces[0][1]), ("Bob", faces[1][0])])
        source.add_person("Nobody yet")
        assert source.export(tmp_path / "out.mien") == Totals(3, 3)
    gallery.enroll("José", faces[0][0])
    assert gallery.import_from(tmp_path / "out.mien") == Totals(2, 2)
    assert gallery.import_from(tmp_path / "out.mien") == Totals(0, 0)
    gallery.export(tmp_path / "back.mien")
    with mien.Gallery(tmp_path / "back.mien", engine) as back:
        assert [(p.name, len(p.face_ids)) for p in back.people()] == [("Bob", 1), ("José", 2), ("Nobody yet", 0)]
        assert np.array_equal(back.stored_face(back.person("Bob").face_ids[0])[1].embeddings[0], faces[1][0].embedding)
    with pytest.raises(StoreError, match="never overwrites"):
        gallery.export(tmp_path / "out.mien")
    with pytest.raises(StoreError, match="no gallery here"):
        gallery.import_from(tmp_path / "typo.mien")


def test_threads_and_galleries_racing_for_one_face_give_it_one_name(location, engine, face):
    def enrol(i):
        with mien.Gallery(location, engine) as gallery:
            return gallery.enroll_many([(f"p{i}", at_cosine(face, 0.99, i))])[0]

    with ThreadPoolExecutor(6) as pool:
        assert sum(isinstance(result, Enrolment) for result in pool.map(enrol, range(6))) == 1


def test_threads_share_a_gallery(gallery, face):
    def churn(thread):
        for i in range(8):
            name, own = f"p{thread}-{i}", made_up(face, thread * 100 + i)
            gallery.enroll(name, own)
            assert who(gallery, own) == [name]
            if i % 2:
                gallery.remove(name)
                assert who(gallery, own) == [None]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(churn, range(8)))
    assert gallery.totals() == Totals(32, 32)


def test_a_gallery_from_a_newer_version_says_so(gallery, location):
    with gallery._store.writing():
        gallery._store._run("UPDATE mien_state SET format = 2")
    with pytest.raises(StoreError, match="format 2 is from a newer mien"):
        mien.Gallery(location)
