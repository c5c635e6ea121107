import numpy as np
import pytest

from mien import Policy
from mien.arrays import unit
from mien.matching.decisions import Matcher
from mien.matching.search import QUERIES_AT_ONCE, SHORTLIST, search, verify_person
from mien.matching.templates import Templates, templates_of
from mien.packs.manifest import read_manifest
from mien.results import Encodings
from populations import DIMENSIONS, fitted, pack_with, population

FACES = population(600, seed=1).originals


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return read_manifest(pack_with(tmp_path_factory.mktemp("pack"), fitted()).folder)


@pytest.fixture(scope="module")
def matcher(pack):
    return Matcher(pack, Policy())


def photos(people, noise=0.5, seed=0, faces=FACES):
    embeddings, qualities = faces.take(list(people))
    noises = unit(np.random.default_rng(seed).standard_normal(embeddings.shape, np.float32))
    return Encodings(unit(embeddings + np.float32(noise) * noises), qualities)


def gallery(people, each=1):
    return {person: templates_of(photos([person] * each, seed=100 + person)) for person in people}


def test_people_are_named_and_strangers_are_not(matcher):
    asked = [*range(100, 400), *range(500, 520)]
    answers = search(matcher, photos(asked), gallery(range(100, 400), each=3))
    assert len(asked) > QUERIES_AT_ONCE
    assert [answer.person for answer in answers] == asked[:300] + [None] * 20
    assert [answer.verdict.decision for answer in answers] == ["same"] * 300 + ["different"] * 20


def test_a_person_with_one_face_is_judged_as_that_face_is(matcher):
    query, stored = photos([100]), photos([100], seed=1)
    person = templates_of(stored)
    assert vars(verify_person(matcher, query, person)) == pytest.approx(vars(matcher.judge(query, stored)[0]))
    (answer,) = search(matcher, query, {"Ada": person}, gallery_size=300, attempts=2, lookalike_factor=5)
    assert vars(answer.verdict) == pytest.approx(vars(matcher.judge(query, stored, 3000)[0]))


def test_candidates_are_distinct_people_in_order_by_their_closest_template(matcher):
    people = gallery(range(100, 120)) | {"mixed": templates_of(photos([200, 201, 202, 203]))}
    queries = photos([202, 105, 300], seed=1)
    for query, answer in zip(queries.embeddings, search(matcher, queries, people, top=99), strict=True):
        best = {key: (person.embeddings @ query).max() for key, person in people.items()}
        assert [each.person for each in answer.candidates] == sorted(best, key=best.get, reverse=True)
        assert {key: verdict.similarity for key, verdict in answer.candidates} == pytest.approx(best, abs=1e-5)


def test_a_shortlist_gives_the_answer_that_everyone_gives(matcher):
    people, query = gallery(range(100, 300), each=2), photos([150])
    (whole,) = search(matcher, query, people, top=SHORTLIST)
    (short,) = search(matcher, query, {key: people[key] for key, _ in whole.candidates}, gallery_size=200)
    assert (short.person, short.candidates) == (150, [])
    assert vars(short.verdict) == pytest.approx(vars(whole.verdict))


def test_in_one_picture_a_person_goes_to_the_face_that_fits_best(matcher):
    queries, people = Encodings.joined([photos([100]), photos([100], noise=0.1)]), gallery([100, 101])
    assert [answer.person for answer in search(matcher, queries, people)] == [100, 100]
    loser, winner = search(matcher, queries, people, top=1, one_picture=True)
    assert (loser.person, loser.verdict.decision, winner.person) == (None, "different", 100)
    assert loser.candidates[0].verdict.decision == "same"


@pytest.mark.parametrize("people", [{}, {"no face yet": templates_of(FACES.take([]))}])
def test_an_empty_gallery_names_nobody(matcher, people):
    queries = Encodings(FACES.embeddings[:2], np.float32([0.9, 0.5]))
    answers = search(matcher, queries, people, top=3)
    assert [(a.person, a.verdict.decision, a.candidates) for a in answers] == [
        (None, "different", []),
        (None, "unsure", []),
    ]
    assert search(matcher, FACES.take([]), gallery([100])) == []


def test_several_photos_name_more_than_the_best_of_them(matcher):
    stored = {person: photos([person] * 5, noise=1.1, seed=person) for person in range(100, 200)}
    whole = {person: templates_of(faces) for person, faces in stored.items()}
    apart = {(person, n): templates_of(faces.take([n])) for person, faces in stored.items() for n in range(5)}
    queries = photos(range(100, 200), noise=2.1)
    by_mean, by_best = (sum(a.person is not None for a in search(matcher, queries, each)) for each in (whole, apart))
    assert by_mean > by_best + 10


def test_a_mean_draws_no_more_lookalikes_than_one_face_does(pack):
    # People differ in fewer dimensions than noise has, so a mean is closer to its look-alikes than its faces are.
    faces, lax = population(1300, 2, 0, spread=48).originals, Matcher(pack, Policy(stranger_rate=0.002))
    strangers = photos(range(300, 1300), 0.7, faces=faces)

    def named(each, corrected=True):
        people = {n: templates_of(photos([n] * each, 0.7, seed=n + 1, faces=faces)) for n in range(300)}
        if not corrected:
            people = {n: Templates(*person.encodings, np.ones_like(person.lengths)) for n, person in people.items()}
        return sum(answer.person is not None for answer in search(lax, strangers, people))

    one = named(1)
    assert named(8) - one < (named(8, corrected=False) - one) / 2


def test_a_misfiled_face_harms_no_match_and_the_templates_share_the_rate(pack, matcher):
    own = photos([100] * 4)
    faces = Encodings.joined([own, photos([200])])
    tidy, mixed = templates_of(own), templates_of(faces)
    assert [a.person for a in search(matcher, faces, {"Ada": mixed}, gallery_size=10_000)] == ["Ada"] * 5
    before, after = (verify_person(matcher, photos([100], seed=1), person) for person in (tidy, mixed))
    halved = Matcher(pack, Policy(5e-5))
    assert after.similarity == pytest.approx(before.similarity)
    assert after.threshold == pytest.approx(verify_person(halved, photos([100], seed=1), tidy).threshold)


def test_a_fixed_threshold_is_fixed_for_templates_too(pack):
    (answer,) = search(Matcher(pack, Policy(threshold=0.5)), photos([100]), gallery([100], 5), gallery_size=10**6)
    assert (answer.person, answer.verdict.threshold) == (100, 0.5)


def test_a_gallery_of_unlike_people_eases_the_threshold_only_for_clear_faces(matcher):
    queries, people = Encodings(FACES.embeddings[[100, 100]], np.float32([0.95, 0.5])), gallery([100])
    usual, eased = (search(matcher, queries, people, gallery_size=1000, lookalike_factor=each) for each in (1, 0.1))
    assert eased[0].verdict.threshold < usual[0].verdict.threshold
    assert eased[1].verdict.threshold == usual[1].verdict.threshold


def test_most_strangers_are_plainly_another_but_a_weak_likeness_or_a_poor_face_is_not(matcher):
    person = templates_of(FACES.take([100]))
    assert np.mean([matcher.is_plainly_another(FACES.take([n]), person) for n in range(200, 400)]) > 0.85
    aside = unit(np.eye(DIMENSIONS, dtype="f")[-1] - person.embeddings[0, -1] * person.embeddings[0])
    profile = Encodings(unit(person.embeddings + 4.5 * aside), np.float32([0.8]))
    assert verify_person(matcher, profile, person).decision == "unsure"
    assert not matcher.is_plainly_another(profile, person)
    assert not matcher.is_plainly_another(Encodings(aside[None], np.float32([0.4])), person)
    assert not matcher.is_plainly_another(FACES.take([200]), templates_of(FACES.take([])))
    assert not matcher.is_plainly_another(FACES.take([200]), templates_of(FACES.take([100, 200])))
