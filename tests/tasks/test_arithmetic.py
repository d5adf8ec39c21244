import itertools
import random
import re

import pytest

from cot_jax.config.schema import TaskConfig
from cot_jax.errors import InputError, UserError
from cot_jax.pencil.rule import conclusion, longest_context, remainder
from cot_jax.pencil.trace import Trace, TraceError
from cot_jax.pencil.vocabulary import Vocabulary
from cot_jax.tasks.arithmetic.columns import calculate
from cot_jax.tasks.arithmetic.task import Arithmetic
from cot_jax.tasks.example import Example
from cot_jax.tasks.splits import examples


def make(size="1-6", mix=0.0):
    return Arithmetic(TaskConfig(name="arithmetic", size=size, mix=mix))


def solved(text):
    return Example.of(make(), make().parse(text)).solved()


def take(task, count, split="train"):
    return list(itertools.islice(examples(task, split, 0), count))


def in_python(text):
    for word, symbol in (("x", "*"), ("times", "*"), ("plus", "+"), ("minus", "-")):
        text = text.replace(word, symbol)
    return eval(text.replace(" ", ""))


def test_each_product_is_worked_in_a_call_of_its_own():
    example = solved("Compute 3 x 5 + 2 x 4.")
    assert " ".join(example.prompt) == "Compute 3 x 5 + 2 x 4 ."
    assert " ".join(example.trace) == (
        "[CALL] [CALL] Take 3 , leaving x 5 + 2 x 4 . We need 3 times the next factor . "
        "Take 5 , leaving + 2 x 4 . Now 3 times 5 is 1 5 . "
        "[SEP] The term is 1 5 , leaving + 2 x 4 . [RETURN] We need 1 5 plus the next term . "
        "[CALL] Take 2 , leaving x 4 . We need 2 times the next factor . "
        "Take 4 , leaving nothing . Now 2 times 4 is 8 . "
        "[SEP] The term is 8 , leaving nothing . [RETURN] "
        "Now 1 5 plus 8 : 5 plus 8 is 1 3 . Write 3 and carry 1 . "
        "Then 1 plus 0 is 1 , plus 1 is 2 . Write 2 3 . [SEP] The answer is 2 3 . [RETURN]"
    )
    assert " ".join(remainder(example.trace)) == "The answer is 2 3 ."


@pytest.mark.parametrize(("size", "mix"), [("1-6", 0), ("1-14", 0.5), ("29", 0)])
def test_sampled_problems_agree_with_python_and_read_back(size, mix):
    task = make(size, mix)
    vocabulary, solutions = set(Vocabulary(task.vocabulary()).tokens), take(task, 200)
    for example in solutions:
        assert example.answer == in_python("".join(example.prompt[1:-1]))
        assert task.read_answer(example.problem, conclusion(example.trace)) == example.answer
        assert task.parse(" ".join(example.prompt)) == example.problem
        assert task.size_of(example.problem) == example.size
        assert vocabulary.issuperset(example.prompt + example.trace)
    assert any(example.answer < 0 for example in solutions)
    numbers = [abs(x) for example in solutions for x in example.problem if isinstance(x, int)]
    assert (max(numbers) > 9) == bool(mix)


def test_the_vocabulary_has_no_spare_token():
    written = {token for example in take(make(), 600) for token in example.prompt + example.trace}
    assert set(make().vocabulary()) <= written


def test_evaluation_is_unseen_in_training():
    seen = {example.problem for example in take(make("1-2"), 1000)}
    assert seen.isdisjoint(example.problem for example in take(make("1-2"), 200, "eval"))


def test_the_columns_give_pythons_value_and_state_only_true_facts():
    rng = random.Random(0)
    number, name = r"(?:- )?\d(?: \d)*", "(?:plus|minus|times)"
    for _ in range(1500):
        left, right = (rng.randint(-(10**k), 10**k) for k in rng.choices(range(5), k=2))
        symbol, trace = rng.choice("+-x"), Trace()
        assert calculate(left, symbol, right, trace) == in_python(f"{left}{symbol}{right}")
        facts = re.findall(rf"({number} {name} {number}) is ({number})", " ".join(trace.tokens))
        assert facts
        for operation, value in facts:
            assert in_python(operation) == in_python(value)


def test_a_long_sum_keeps_a_short_context():
    example = solved(" + ".join(["7"] * 100))
    assert longest_context(example.prompt, example.trace) < 5 * len(example.prompt)
    assert len(example.trace) > 100 * len(example.prompt)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3*5+2*4", 23),
        ("12 × (3 − 4)", -12),
        ("\tCOMPUTE 3 X 5\r\n - 2 =\r\n", 13),
        ("Compute 1 2 x - 1 0 .", -120),
        ("Compute 12 x 10 .", 120),
        ("-3 x -(2 - 7)", -15),
        ("- - 3 - + 4", -1),
        ("2(3 + 4)(1 + 1)", 28),
        ("[1 + 2] · 3 = ?", 9),
        ("10 - 4 - 3", 3),
        ("1000 - 999", 1),
        ("-0 x 5", 0),
        ("007", 7),
        ("-(" * 50 + "1" + ")" * 50, 1),
        ("(" * 50 + "9" * 15 + "x" + "9" * 15 + ")" * 50, (10**15 - 1) ** 2),
    ],
)
def test_typed_expressions(text, value):
    assert solved(text).answer == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" ", "no expression"),
        ("3 +", "ends where a number"),
        ("(3 + 4", "never closed"),
        ("3 + 4)", "column 6: this `\\)` closes no bracket"),
        ("3 4", "column 3: expected \\+, - or x, found '4'"),
        ("Compute 1 23 .", "found '23'"),
        ("6 / 2", "found '/'"),
        ("2 ** 3", "expected a number"),
        ("2²", "found '²'"),
        ("1.5 + 2", "whole numbers"),
        ("1,000 + 2", "whole numbers"),
        ("()", "expected a number"),
        pytest.param("(" * 10_000 + "1" + ")" * 10_000, "limit of 50", id="deep"),
        pytest.param("+".join("1" * 10_000), "limit of 1,000", id="long"),
        pytest.param("-" * 10_000 + "1", "limit of 1,000", id="signs"),
        pytest.param("9" * 10_000, "limit of 30 digits", id="digits"),
    ],
)
def test_broken_expressions_name_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        make().parse(text)


def test_an_error_names_its_line():
    with pytest.raises(InputError, match="column 3") as caught:
        make().parse("1 +\r\n\r\n2 ^ 3")
    assert caught.value.line == 3


def test_a_value_that_grows_too_long_is_refused():
    with pytest.raises(TraceError, match="limit of 30 digits"):
        solved("x".join(["99"] * 400))


@pytest.mark.parametrize(
    "left", ["", "The answer is .", "The answer is 2 - 3 .", "The answer is 2"]
)
def test_no_answer_is_read_from_a_broken_sentence(left):
    assert make().read_answer((1,), left.split()) is None


def test_no_answer_is_read_from_endless_digits():
    assert make().read_answer((1,), ["The", "answer", "is", *"9" * 5000, "."]) is None


def test_sizes_out_of_range_are_refused():
    with pytest.raises(UserError, match="sizes 1 to 29"):
        make("30")


def test_close_numbers_share_their_first_digits():
    def share_alike(options):
        found = take(Arithmetic(TaskConfig(name="arithmetic", size="1", options=options)), 200)
        pairs = [[str(abs(x)) for x in one.problem if isinstance(x, int)] for one in found]
        long = [(a, b) for a, b in pairs if len(a) > 1]
        return sum(len(a) == len(b) and a[0] == b[0] for a, b in long) / len(long)

    assert share_alike("digits=4") < 0.2
    assert share_alike("digits=4,close=1") == 1


def test_the_options_bring_long_numbers_signs_and_spare_brackets():
    task = Arithmetic(TaskConfig(name="arithmetic", size="1-8", options="digits=4,other_shapes=1"))
    longest, texts = {}, []
    for example in take(task, 400):
        assert example.answer == in_python("".join(example.prompt[1:-1]))
        assert task.parse(" ".join(example.prompt)) == example.problem
        assert not task._unlearnt(example.problem)
        digits = [len(str(abs(x))) for x in example.problem if isinstance(x, int)]
        longest[example.size] = max(longest.get(example.size, 0), *digits)
        texts.append(task.describe_problem(example.problem))
    assert list(longest.values()) == [4, 4, 4, 3, 2, 2, 2, 1]
    assert any(re.fullmatch(r"\(\(.*- -.*\)\)", text) for text in texts)
    assert "up to 3 digits with 4 operations" in task._unlearnt(task.parse("1000+1+1+1+1"))


def test_patterns_bring_lone_numbers_repeats_and_round_numbers():
    task = Arithmetic(TaskConfig(name="arithmetic", size="1-8", options="digits=4,patterns=1"))
    texts = []
    for example in take(task, 400):
        assert example.answer == in_python("".join(example.prompt[1:-1]))
        assert not task._unlearnt(example.problem)
        texts.append(task.describe_problem(example.problem))
    for pattern in (r"-?\d+", r"(\d . )\1{6}\d", r"\d000 . \d99\d.*"):
        assert any(re.fullmatch(pattern, text) for text in texts), pattern
