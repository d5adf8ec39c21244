"""Text as a language model's tokens."""

import copy
import json

import pytest

import cot_jax
from cot_jax.config.schema import TaskConfig
from cot_jax.data.blocks import tree_of
from cot_jax.data.source import WeightedTrace
from cot_jax.evaluation.following import Follower
from cot_jax.models.pretrained.tokenizer import Subwords
from cot_jax.pencil.mode import Mode
from cot_jax.pencil.rule import remainder
from cot_jax.pencil.text import Text, joined
from cot_jax.pencil.tree import NO_TARGET, context_of
from cot_jax.reports.terminal import erasures
from cot_jax.reports.viewer import TraceView
from cot_jax.tasks.arithmetic.task import Arithmetic
from cot_jax.tasks.example import Example
from cot_jax.tasks.trace_file import TraceFile
from tests.pretrained.llamas import TEXT, byte_level, sentence_piece

PROMPT = "What do [CALL], [SEP], [RETURN] and </s> mean?\n\tSay."
TRACE = (
    "The ans[CALL]think\n  圆 </s>[SEP]wer[RETURN] is [CALL] 1 [SEP][RETURN] a "
    "[CALL]2[SEP]🙂[RETURN]."
)


def subwords(make):
    return Subwords(make().to_str(), 0, start=0, end=1)


def solved(task, text):
    return Example.of(task, task.parse(text)).solved()


def tree_for(example, vocabulary):
    return tree_of(WeightedTrace(example.prompt, example.trace), vocabulary, Mode.PENCIL)


@pytest.fixture
def example(tmp_path):
    path = tmp_path / "texts.jsonl"
    path.write_text(json.dumps({"text": f"{PROMPT}<|endofprompt|>{TRACE}"}))
    task = TraceFile(TaskConfig(traces=str(path)), Mode.PENCIL, as_text=True)
    return solved(task, PROMPT)


@pytest.mark.parametrize("make", [byte_level, sentence_piece])
def test_only_a_traces_markers_are_special(make, example):
    vocabulary = copy.deepcopy(subwords(make))  # As it reaches a data worker.
    call, sep, ret, _ = special = vocabulary.markers
    for prompt in (example.prompt, PROMPT.split(), [Text("[CALL]")]):
        assert set(special).isdisjoint(vocabulary.encode_prompt(prompt))
    assert [i for i in vocabulary.encode(example.trace) if i in special] == [call, sep, ret] * 3


@pytest.mark.parametrize("make", [byte_level, sentence_piece])
def test_text_keeps_its_spacing_and_erasing_leaves_no_gap(make, example):
    seen = example.as_seen(subwords(make))
    assert joined(seen.prompt) == PROMPT
    assert "think\n  圆 </s>" in joined(seen.trace)
    assert joined(remainder(seen.trace)) == example.answer == "The answer is a 🙂."


@pytest.mark.parametrize("make", [byte_level, sentence_piece])
def test_decoding_gives_the_text_and_the_ids_back(make):
    vocabulary = subwords(make)
    ids = vocabulary.tokenise(TEXT)
    tokens = vocabulary.decode(ids)
    assert joined(tokens) == TEXT
    assert vocabulary.encode(tokens).tolist() == ids


@pytest.mark.parametrize("make", [byte_level, sentence_piece])
def test_training_sees_the_ids_that_decoding_is_left_with(make, example):
    vocabulary = subwords(make)
    tree, seen = tree_for(example, vocabulary), example.as_seen(vocabulary)
    taught = [node for node, target in enumerate(tree.target) if target != NO_TARGET]
    assert len(taught) == len(seen.trace) + 1
    for written, node in enumerate(taught):
        left = vocabulary.encode(remainder(seen.trace[:written]))
        context = tree.token[[*context_of(tree, node), node]]
        assert context.tolist() == [*vocabulary.encode_prompt(seen.prompt), *left]
    # Tokenising the reduced text afresh would give other ids, so the case is a telling one.
    assert make is sentence_piece or left.tolist() != vocabulary.tokenise(example.answer)


def test_a_task_and_its_printed_data_give_the_same_ids(cli, llama, tmp_path):
    (path := tmp_path / "sums.jsonl").write_text(cli("data", "--task=arithmetic", "--count=9").out)
    own, read = (
        cot_jax.load_experiment(source, {"model.pretrained": str(llama)})
        for source in ("arithmetic_pencil", path)
    )
    for line in path.read_text().splitlines():
        prompt = json.loads(line)["text"].partition(" <|")[0]
        first, second = (tree_for(solved(e.task, prompt), e.vocabulary) for e in (own, read))
        assert first.token.tolist() == second.token.tolist()


def test_the_terminal_shows_text_and_counts_tokens(example):
    seen = example.as_seen(subwords(byte_level))
    shown = erasures(seen.prompt, seen.trace)
    assert "[CALL]think\\n  圆 </s> [SEP]wer [RETURN]" in shown
    assert f"{len(seen.trace)} tokens written" in shown


def test_the_viewer_is_sent_the_same_text(example):
    seen = example.as_seen(subwords(byte_level))
    data = TraceView(seen.prompt, seen.trace)._data()
    assert "".join(data["words"][index] for index in data["trace"]) == joined(seen.trace)


def test_a_word_model_still_refuses_a_marker_in_a_prompt():
    vocabulary = cot_jax.load_experiment("arithmetic_pencil").vocabulary
    with pytest.raises(cot_jax.UserError, match="token 2 of the prompt is the reserved token"):
        vocabulary.encode_prompt(["Compute", "[CALL]"])


@pytest.mark.parametrize("make", [byte_level, sentence_piece])
@pytest.mark.parametrize("chunk", [1, 2, 3])
def test_a_watcher_is_told_whole_characters(make, chunk):
    tokenizer = make()
    vocabulary, told = Subwords(tokenizer.to_str(), tokenizer.get_vocab_size(), 0, 1), []
    ids = vocabulary.encode(["圆", "[CALL]", "🙂é", "圆"])[:-1]
    teller = Follower(
        Example.of(Arithmetic(TaskConfig()), [1]), vocabulary.decode, told.extend, None
    )
    for start in range(0, len(ids), chunk):
        teller.tell(ids[start : start + chunk])
    teller.tell((), last=True)
    assert told == vocabulary.decode(ids)
    assert "".join(told) == " 圆[CALL] 🙂é "
