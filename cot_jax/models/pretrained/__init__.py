"""Llama-family language models in Hugging Face's format: reading them, and writing them back."""
