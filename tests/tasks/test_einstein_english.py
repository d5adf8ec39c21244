"""ZebraLogic's English: what is read, and that nothing doubtful is."""

import dataclasses
import json

import pytest

import cot_jax
from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError
from cot_jax.tasks.einstein import task as einstein
from cot_jax.tasks.einstein.puzzle import PLACING
from cot_jax.tasks.einstein.reader import read_puzzle

OPENING = (
    "There are 3 houses, numbered 1 to 3 from left to right, as seen from across the street. "
    "Each house is occupied by a different person. Each house has a unique attribute for each "
    "of the following characteristics:\n"
)
LISTS = {
    "name": "Each person has a unique name: `Ines`, `Omar`, `Zoë`",
    "drink": "Each person has a unique favorite drink: `tea`, `mint tea`, `cola`",
    "child": "Each mother is accompanied by their child: `Ines`, `Tom`, `Uma`",
    "color": "Each person has a favorite color: `red`, `teal`, `sky blue`",
    "hair": "People have unique hair colors: `red`, `black`, `fair`",
    "car": "People own unique car models: `saab 900`, `ford f150`, `mini`",
    "month": "Each person has a unique birthday month: `sept`, `jan`, `june`",
    "hobby": "Each person has a unique hobby: `painting`, `rock and roll`, `chess`",
    "pet": "Each person has a unique type of pet: `cat`, `emu`, `horse`",
    "animal": "The people keep unique animals: `cat`, `emu`, `yak`",
    "mother": "The mothers' names in different houses are unique: `Ana`, `Bo`, `Cy`",
    "floors": "Each house has a number of floors: `1`, `2`, `3`",
    "dog": "Each person's dog has a name: `Omar`, `Dan`, `Rex`",
    "nation": "The people are of nationalities: `danish`, `brit`, `greek`",
    "fear": "Each person is afraid of an animal: `cat`, `bat`, `rat`",
    "food": "Each person likes a favorite food and dislikes the rest: `emu`, `teals`, `rice`",
    "job": "Each person has a job: `driver`, `nurse`, `cook`",
    "blood": "Each person has a blood type: `A`, `B`, `O`",
    "short": "Each person has a birthday month: `apr`, `jul`, `sep`",
}


def written(lists, *clues):
    numbered = "".join(f"{k}. {clue}\n" for k, clue in enumerate(clues, 1))
    return OPENING + "".join(f" - {LISTS[name]}\n" for name in lists) + "\n## Clues:\n" + numbered


def meaning(lists, sentence):
    lists = ["name", *lists.split()]
    puzzle = read_puzzle(written(lists, "Omar is in the first house.", sentence))
    names = [f"{lists[k // 3]}:{value}" for k, value in enumerate(puzzle.values)]
    relation, a, b = puzzle.clues[1]
    return f"{names[a]} {relation} {b + 1 if relation in PLACING else names[b]}"


TEXT = written(
    ["name", "drink"],
    "Zoë is directly left of the person who loves mint tea.",
    "The tea drinker is in the third house.",
    "Omar is not in the second house.",
)


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("Zoë is in the third house.", "name:Zoë found_at 3"),
        ("Zoë is not in the second house.", "name:Zoë not_at 2"),
        ("Zoë is the cola lover.", "name:Zoë same_house drink:cola"),
        ("Zoë is directly left of Omar.", "name:Zoë direct_left name:Omar"),
        ("Zoë is somewhere to the left of Omar.", "name:Zoë left_of name:Omar"),
        ("Zoë is somewhere to the right of Omar.", "name:Zoë right_of name:Omar"),
        ("Zoë and Omar are next to each other.", "name:Zoë side_by_side name:Omar"),
        ("There is one house between Zoë and Omar.", "name:Zoë one_between name:Omar"),
        ("There are two houses between Zoë and Omar.", "name:Zoë two_between name:Omar"),
    ],
)
def test_the_nine_sentences(sentence, expected):
    assert meaning("drink", sentence) == expected


@pytest.mark.parametrize(
    ("lists", "phrase", "value"),
    [
        ("drink", "The tea drinker", "drink:tea"),
        ("drink", "The mint tea drinker", "drink:mint tea"),
        ("child", "Ines", "name:Ines"),
        ("child", "The person's child is named Ines", "child:Ines"),
        ("child", "The person who is the mother of Tom", "child:Tom"),
        ("color hair", "The person who has red hair", "hair:red"),
        ("color hair", "The person whose favorite color is red", "color:red"),
        ("color", "The person who loves sky-blue", "color:sky blue"),
        ("car", "The person who drives a Ford F-150", "car:ford f150"),
        ("month", "The person whose birthday is in September", "month:sept"),
        ("hobby", "The person who paints as a hobby", "hobby:painting"),
        ("hobby", "The rock and roll fan", "hobby:rock and roll"),
        ("pet", "The person who keeps horses", "pet:horse"),
        ("pet animal", "The cat lover", "animal:cat"),
        ("pet animal", "The person who has a cat", "pet:cat"),
        ("pet", "The cat lover", "pet:cat"),
        ("dog", "Omar", "name:Omar"),
        ("food animal", "The person whose favorite pet is an emu", "animal:emu"),
        ("blood", "The person with blood type A", "blood:A"),
        ("short", "The person whose birthday is in September", "short:sep"),
        ("short", "The person whose birthday is in July", "short:jul"),
        ("drink", "The \u2018tea\u2019 drinker", "drink:tea"),
    ],
)
def test_a_phrase_finds_its_value_on_either_side(lists, phrase, value):
    assert meaning(lists, f"{phrase} is Zoë.") == f"{value} same_house name:Zoë"
    between = f"There is one house between Zoë and {phrase}."
    assert meaning(lists, between) == f"name:Zoë one_between {value}"


@pytest.mark.parametrize(
    ("lists", "sentence", "cause"),
    [
        ("drink", "Zoë is not the tea drinker.", '"not" is not known'),
        ("drink", "Zoë isn't the tea drinker.", "none of ZebraLogic's sentence patterns"),
        ("drink", "Zoë is the person who hates tea.", '"hates" is not known'),
        ("drink", "Zoë is the non-tea drinker.", '"non" is not known'),
        ("drink", "Zoë is next to the tea drinker.", '"next" is not known'),
        ("drink", "Zoë is directly right of Omar.", '"directly" is not known'),
        ("drink", "Zoë is the person who loves tea or cola.", "is not known"),
        ("drink", "Zoë is the green tea drinker.", '"green" is not known'),
        ("drink", "Zoë is the milk drinker.", "names none of the listed values"),
        ("drink", "The person who loves Omar is the tea drinker.", '"loves" is not known'),
        ("drink", "The mother of Omar is the tea drinker.", '"mother" is not known'),
        ("drink", "Zoë is in the fourth house.", "first to third"),
        ("drink", "Zoë is in the first house or Omar is in the first house.", "none of the houses"),
        ("drink", "Zoë is Zoë.", "the same value"),
        ("drink", "Zoë is " + "the " * 200 + "tea drinker.", "limit of 500"),
        ("color", "Zoë is the person who has red hair.", '"hair" is not known'),
        ("color hair", "Zoë is the person who loves red.", 'could mean "red" of .* or "red" of'),
        ("pet animal", "Zoë is the emu owner.", 'could mean "emu" of .* or "emu" of'),
        ("floors", "Zoë is in house 2.", '"house" is not known'),
        ("hair", "Zoë is the person who lives in the red house.", '"house" is not known'),
        ("pet fear", "Zoë is the cat lover.", "could mean"),
        ("color food", "Zoë is the person who eats a teal.", "could mean"),
        ("dog nation", "Zoë is the Dane.", "names none"),
        ("month", "Jane is in the third house.", "names none"),
        ("food", "Zoë is the person who dislikes rice.", '"dislikes" is not known'),
        ("job drink", "Zoë is the driver who drinks tea.", "is not known"),
        ("blood", "Zoë is a smoker.", '"smoker" is not known'),
    ],
)
def test_a_doubtful_clue_is_refused_by_its_number(lists, sentence, cause):
    with pytest.raises(InputError, match=f"^clue 2 is not understood: .*{cause}") as raised:
        meaning(lists, sentence)
    assert raised.value.line == 6 + len(lists.split())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\n", "\n\n"),
        ("`", ""),
        (" - ", "* "),
        ("## Clues:", "Clues:"),
        ("## Clues:", "**Clues:**"),
        ("## Clues:\n", ""),
        (" of the ", " of\n   the "),
        ("house.\n", "house\n"),
        ("2. ", "2) "),
        ("2. ", "#2. "),
        ("1. ", "1."),
        ("1. ", "Clue 1: "),
        ("`tea`, `mint tea`, `cola`", "tea, mint tea, and cola"),
        ("`tea`, `mint tea`, `cola`", "tea, mint\n tea,\n cola"),
        ("Zoë is", "Zoe\u0308\u00a0is"),
        (OPENING, "# A puzzle\n\nThere are three houses.\n"),
    ],
)
def test_a_puzzle_as_people_copy_it(old, new):
    assert old in TEXT
    assert read_puzzle(TEXT.replace(old, new)) == read_puzzle(TEXT)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("left to right", "right to left", "line 1: the opening is not understood"),
        ("characteristics:", "characteristics: Omar is rich.", "line 1: the opening is not"),
        (", `cola`", "", "line 3: there are 3 houses, and this list's values number 2"),
        ("`cola`", "cola", "line 3: put every value"),
        ("`cola`", "`tea`", 'line 3: .* lists "tea" twice'),
        ("`tea`, `mint tea`, `cola`", "tea, mint tea, cola\nOmar is rich.", "no numbered clue"),
        ("favorite drink", "name", "line 3: .* is listed twice"),
        (f" - {LISTS['drink']}\n", "", "2 to 6 lists .* has 1"),
        ("second house.\n", "second house.\nAnd Ines is rich.\n", "line 8: clue 3 is not"),
        ("3. Omar is not in the second house.\n", "", "several solutions"),
        ("second", "third house.\n4. Omar is not in the second", "no solution"),
    ],
)
def test_a_broken_puzzle_names_its_cause(old, new, cause):
    assert old in TEXT
    with pytest.raises(cot_jax.UserError, match=cause):
        cot_jax.trace("einstein", TEXT.replace(old, new))


@pytest.mark.parametrize(
    ("phrase", "value"),
    [
        ("the person's child is named Tom", "child:Tom"),
        ("the person whose mother's name is Ana", "mother:Ana"),
    ],
)
def test_a_person_may_share_a_childs_name(phrase, value):
    assert meaning("child mother", f"Ines is {phrase}.") == f"name:Ines same_house {value}"


def test_the_answer_is_spelt_as_the_puzzle_lists_it():
    name, drink = "Each person has a unique name", "Each person has a unique favorite drink"
    assert cot_jax.trace("einstein", TEXT).answer == [
        {name: "Zoë", drink: "cola"},
        {name: "Ines", drink: "mint tea"},
        {name: "Omar", drink: "tea"},
    ]


def test_a_model_gets_every_clue_of_an_english_puzzle():
    task = einstein.Einstein(TaskConfig(name="einstein"))
    puzzle = task.parse(TEXT + "4. Zoë is in the first house.\n")
    assert len(task.adapt(puzzle).clues) == 4
    assert len(task.adapt(dataclasses.replace(puzzle, is_english=False)).clues) == 3


def test_zebralogics_puzzles_are_read_and_each_has_one_solution(reference):
    task = einstein.Einstein(TaskConfig(name="einstein"))
    lines = (reference / "benchmarks" / "zebralogic.jsonl").read_text("utf-8").splitlines()
    assert len(lines) >= 500
    for record in map(json.loads, lines):
        puzzle = task.parse(record["problem"])
        assert f"{puzzle.houses}x{len(puzzle.categories)}" == record["size"]
