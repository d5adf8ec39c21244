"""Small checkpoints in Hugging Face's format, and both systems' logits."""

import jax
import numpy as np
import pytest
import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

TEXT = (
    "Compute 3 x 5 + 2 x 4 . Take 3 , leaving nothing . We need the next term. The answer is 23.\n"
    "def area(radius):\n\treturn 3.14 * radius ** 2  # Naïve, but it will do: 圆 ≈ 🙂"
)


def byte_level():
    """As SmolLM2's and Llama 3's."""
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=["<s>", "</s>"], initial_alphabet=alphabet
    )
    tokenizer.train_from_iterator([TEXT[:92]] * 2, trainer)
    return tokenizer


def sentence_piece():
    """As Llama 2's, which puts a space before every text and takes it off again."""
    names = ["<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    vocabulary = {name: index for index, name in enumerate(names)}
    tokenizer = tokenizers.Tokenizer(models.BPE(vocabulary, [("▁", "a")], byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    steps = decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()
    tokenizer.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def save_llama(folder, dtype="float32", shard="1GB", **changes):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    tokenizer = byte_level()
    settings = {
        "vocab_size": tokenizer.get_vocab_size(),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "tie_word_embeddings": True,
        "bos_token_id": 0,
        "eos_token_id": 1,
    }
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**settings | changes))
    for name, array in model.named_parameters():
        array.data.normal_("norm" in name, 0.2)
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard)
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def their_logits(folder, ids):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    with torch.no_grad():
        return model(torch.tensor([list(map(int, ids))])).logits[0].numpy()


def our_logits(network, ids):
    @jax.jit
    def through_a_cache(network, ids):
        return network.extend(
            network.empty_cache(1, len(ids)), ids[None], np.arange(len(ids))[None]
        )

    return np.asarray(through_a_cache(jax.device_get(network), np.array(ids))[0][0])
