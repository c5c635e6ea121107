"""What a gallery does, whichever store holds it."""

import io
import multiprocessing
import os
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import mien
from galleries import at_cosine, made_up
from mien import samples
from mien.gallery import Enrolment, Person, Totals, shortlists
from mien.gallery.errors import BadNameError, ConflictError, NotEnrolledError, PoorFaceError, StoreError, StrangerError
from mien.store import migrations, templates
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


@pytest.mark.parametrize("one_batch", [False, True])
def test_a_plain_stranger_gets_a_name_in_use_only_by_force(gallery, face, one_batch):
    stranger = at_cosine(face, -0.05, 1)
    pairs = [("Ada", face), ("Ada", stranger), ("Ada", at_cosine(face, 0.25, 2))]
    results = gallery.enroll_many(pairs) if one_batch else [gallery.enroll_many([pair])[0] for pair in pairs]
    assert [type(result) for result in results] == [Enrolment, StrangerError, Enrolment]
    assert gallery.enroll("Ada", stranger, force=True).new
    assert gallery.enroll("Ada", at_cosine(stranger, 0.8, 3)).new


def test_a_trusted_name_takes_a_stranger_but_not_another_persons_face(gallery, face):
    gallery.enroll_many([("Ada", face), ("Bob", bob := made_up(face, 9))])
    assert gallery.enroll("Ada", at_cosine(face, -0.05), trust_name=True).new
    with pytest.raises(ConflictError, match="as 'Bob'"):
        gallery.enroll("Ada", bob, trust_name=True)
    gallery.enroll("Ada", bob, trust_name=True, force=True)
    assert gallery.totals() == Totals(2, 4)


def test_a_misfiled_face_moves_when_it_is_forced_under_another_name(gallery, faces):
    gallery.enroll("Max", faces[1][0])
    misfiled = gallery.enroll("Max", faces[0][0], force=True)
    assert who(gallery, faces[0][1]) == ["Max"]
    assert gallery.enroll("Gina", faces[0][0], force=True) == replace(misfiled, name="Gina", moved_from="Max")
    assert who(gallery, faces[0][1], faces[1][1]) == ["Gina", "Max"]
    assert gallery.verify("Max", faces[0][1]).decision == "different"
    assert gallery.move_face(misfiled.face_id, "Max") == Person("Max", (1, 2), 1)
    with pytest.raises(NotEnrolledError):
        gallery.move_face(99, "Nobody")
    assert names(gallery) == ["Gina", "Max"]


def test_one_search_gives_matches_and_candidates(gallery, face):
    gallery.enroll_many([("Ada", at_cosine(face, 0.5, i)) for i in range(60)], force=True)
    gallery.enroll_many([("Bob", at_cosine(face, 0.2, 100)), ("Cy", at_cosine(face, 0.1, 101))], force=True)
    gallery.enroll_many((f"p{i}", at_cosine(face, -0.1, 200 + i)) for i in range(30))
    ((match, candidates),) = gallery.search([face], 3)
    assert [(each.name, each.person_id) for each in candidates] == [("Ada", 1), ("Bob", 2), ("Cy", 3)]
    assert (match.name, match.similarity) == ("Ada", candidates[0].verdict.similarity)
    assert [each.name for each in gallery.candidates(face.encodings, 3)[0]] == ["Ada", "Bob", "Cy"]


def test_verifying_a_name_judges_the_person_once_however_many_photos_they_have(gallery, engine, face, monkeypatch):
    gallery.enroll_many([("Ada", at_cosine(face, 0.85, i)) for i in range(100)], force=True)
    scored, scores = [], engine.matcher.scores
    monkeypatch.setattr(engine.matcher, "scores", lambda a, b, *how: scored.append(len(b)) or scores(a, b, *how))
    assert gallery.verify("Ada", face).similarity > 0.95
    assert set(scored) == {1}


@pytest.mark.parametrize("force", [False, True])
def test_a_poor_face_is_refused(gallery, engine, face, force):
    tiny = Image.fromarray(face.crop).resize((9, 9), Image.Resampling.BICUBIC)
    crop = np.asarray(tiny.resize((112, 112), Image.Resampling.BICUBIC))
    with pytest.raises(PoorFaceError, match="too poor to enrol"):
        gallery.enroll("Ada", replace(face, crop=crop, quality=engine.encode(crop[None]).qualities[0]), force=force)
    assert names(gallery) == []


def test_a_sharp_side_view_is_enrolled_and_a_refusal_names_the_flaws(gallery, face):
    with pytest.raises(PoorFaceError, match=r"\(dark, turned, quality 0.46\)"):
        gallery.enroll("Ada", replace(face, quality=0.46, flaws=("dark", "turned")))
    with pytest.raises(PoorFaceError):
        gallery.enroll("Ada", replace(face, quality=0.3, flaws=("turned",)))
    assert gallery.enroll("Ada", replace(face, quality=0.46, flaws=("turned",))).new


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
    gallery.enroll_many([("Ada", face)] + [("Ada", made_up(face, i)) for i in range(4)], force=True)
    assert engine.verify(probe, face).threshold < gallery.verify("Ada", probe).threshold
    assert gallery.match([probe])[0].threshold >= gallery.verify("Ada", probe).threshold - 1e-6


@pytest.mark.parametrize("name", ["O'Neil", "=1+1", "<b>x</b>", "../x", "100% ?", "김 민수", "x'); DROP TABLE a; --"])
def test_names_are_only_text(gallery, face, name):
    gallery.enroll(name, face)
    assert names(gallery) == who(gallery, face) == [name]


def test_there_is_one_jose(gallery, faces):
    gallery.enroll(unicodedata.normalize("NFD", " José "), faces[0][0])
    gallery.enroll("José", faces[0][1])
    assert gallery.people() == [Person("José", (1, 2), 1)]
    assert (gallery.spelling("JOSÉ"), gallery.spelling("Jose")) == ("José", None)
    with pytest.raises(NotEnrolledError, match="did you mean 'José'"):
        gallery.remove("josé")
    assert gallery.remove(unicodedata.normalize("NFD", "José")) == 2


def test_rename_and_merge(gallery, faces):
    gallery.enroll_many([("A", faces[0][0]), ("B", faces[1][0]), ("B", faces[0][0])], force=True, trust_name=True)
    assert gallery.rename("A", "Ada") == gallery.rename("Ada", "Ada", merge=True) == Person("Ada", (1,), 1)
    with pytest.raises(ConflictError, match="merge"):
        gallery.rename("B", "Ada")
    with pytest.raises(NotEnrolledError):
        gallery.rename("A", "C")
    assert gallery.rename("B", "Ada", merge=True) == Person("Ada", (1, 2), 1)
    assert gallery.totals() == Totals(1, 2)
    assert who(gallery, faces[1][1]) == ["Ada"]


def test_single_faces_and_people_without_any(gallery, face):
    assert gallery.add_person("Ada") == Person("Ada", (), 1)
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


def test_catching_up_reads_only_the_blocks_that_changed(gallery, face, monkeypatch):
    monkeypatch.setattr(templates, "BLOCK_PEOPLE", 4)
    gallery.enroll_many((f"p{i}", made_up(face, i)) for i in range(20))
    gallery.load()
    gallery.remove("p3")
    gallery.enroll("Ada", face, force=True)
    read, block = [], gallery._store.templates.block
    monkeypatch.setattr(gallery._store.templates, "block", lambda *key: read.append(key[1]) or block(*key))
    assert who(gallery, face, made_up(face, 3), made_up(face, 4)) == ["Ada", None, "p4"]
    assert read == [1, 5]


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
    monkeypatch.setattr(shortlists, "CROPS_AT_ONCE", 2)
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
    monkeypatch.setattr(templates, "BLOCK_PEOPLE", 4)
    people = {f"p{i}": made_up(face, i) for i in range(14)}
    gallery.enroll_many(people.items())
    with mien.Gallery(location, other_engine) as other:
        other.load()
    assert len(gallery._store._run("SELECT 1 FROM mien_template_blocks")) == 8
    erased = ["p1", "p4", "p5", "p6", "p7", "p12"]
    for name in erased:
        gallery.remove(name)
    ((stored,),) = gallery._store._run("SELECT sum(length(codes)) FROM mien_template_blocks")
    assert stored == 2 * 8 * len(face.embedding)
    with mien.Gallery(location, engine) as fresh:
        assert who(fresh, *people.values()) == [None if name in erased else name for name in people]


def test_a_learned_head_chooses_the_shortlist(gallery, engine, face, monkeypatch):
    gallery.enroll_many([(f"p{i}", made_up(face, i)) for i in range(30)])
    gallery.enroll("Opposite", replace(face, embedding=-face.embedding))
    monkeypatch.setattr(engine.matcher, "policy", mien.Policy(head="l1", threshold=0.5))
    monkeypatch.setattr(
        engine.matcher, "scores", lambda a, b, every_pair=False: -(a @ b.T if every_pair else np.vecdot(a, b))
    )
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
    with pytest.raises(StoreError, match="already exists"):
        gallery.export(tmp_path / "out.mien")
    with pytest.raises(StoreError, match="no gallery here"):
        gallery.import_from(tmp_path / "typo.mien")


def test_ids_last_through_export_and_import(gallery, tmp_path):
    with mien.Gallery(tmp_path / "source.db") as source:
        for name in "ABCDE":
            source.add_person(name)
        source.rename("A", "B", merge=True)
        source.rename("D", "Dee")
        source.remove("E")
        source.export(tmp_path / "out.mien")
    gallery.import_from(tmp_path / "out.mien")
    assert [(person.name, person.id) for person in gallery.people()] == [("B", 2), ("C", 3), ("Dee", 4)]
    assert gallery.add_person("F").id == 6
    gallery.remove("C")
    gallery.import_from(tmp_path / "out.mien")
    assert [person.id for person in gallery.people()] == [2, 7, 4, 6]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process:DeprecationWarning")
def test_a_gallery_opened_before_a_fork_works_on_both_sides(gallery, face):
    def child(i):
        gallery.enroll(f"p{i}", made_up(face, i))
        assert who(gallery, face, made_up(face, i)) == ["Ada", f"p{i}"]
        gallery.close()

    gallery.enroll("Ada", face)
    children = [multiprocessing.get_context("fork").Process(target=child, args=(i,), daemon=True) for i in range(3)]
    for process in children:
        process.start()
    for process in children:
        process.join(60)
    assert [process.exitcode for process in children] == [0, 0, 0]
    assert names(gallery) == ["Ada", "p0", "p1", "p2"]


def test_a_closed_gallery_stays_closed(gallery):
    gallery.add_person("Ada")
    gallery.close()
    with pytest.raises(StoreError, match="has been closed"):
        gallery.people()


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
        gallery._store._run("UPDATE mien_state SET format = ?", newer := len(migrations.MIGRATIONS) + 1)
    with pytest.raises(StoreError, match=f"format {newer} is from a newer mien"):
        mien.Gallery(location)
