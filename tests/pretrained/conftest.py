"""A tiny random Llama, saved by `transformers` itself."""

import pytest

from tests.pretrained.llamas import save_llama


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    return save_llama(tmp_path_factory.mktemp("a llama"))
