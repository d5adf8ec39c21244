"""Builds cot-jax. After a change to the requirements, run `make lock` and `make test-versions`."""

from pathlib import Path

from setuptools import find_packages, setup

# tokenizers 1.0 has another API, and transformers, which reads our exports, does not take it.
PRETRAINED = ["huggingface_hub>=0.30", "tokenizers>=0.21,<1"]

setup(
    name="cot-jax",
    version="0.1.0",
    description="PENCIL, chain-of-thought with an eraser, in JAX",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[
        *find_packages(include=["cot_jax", "cot_jax.*"]),
        "cot_jax.experiments",
        "cot_jax.experiments.speed",
    ],
    package_dir={"cot_jax": "cot_jax", "cot_jax.experiments": "experiments"},
    package_data={
        "cot_jax": ["py.typed", "lock.txt", "reports/page/*", "cloud/*.sh", "bundled/*/*"]
    },
    entry_points={"console_scripts": ["cot-jax = cot_jax.cli.main:main"]},
    install_requires=[
        "absl-py>=2.1",
        "aiohttp>=3.9",
        "cloudpickle>=3",
        "etils[epath-gcs]>=1.13",
        "flax>=0.12.2,<0.13",
        "gcsfs>=2026.4.0",
        "grain>=0.2.15,<0.3",
        "jax>=0.10,<0.12.2",  # No Flax up to 0.12.12 can be imported with 0.12.2.
        "matplotlib>=3.8",
        "numpy>=2.0",
        "optax>=0.2.8,<0.3",
        "orbax-checkpoint>=0.12.3,<0.13",
        "pddl>=0.5.1,<0.6",
        "rich>=13",
        "safetensors>=0.5",
        "tensorboardX>=2.6.4",
        "tqdm>=4.66",
    ],
    extras_require={
        "cpu": [],
        "cuda": ["jax[cuda12]"],
        "tpu": ["jax[tpu]"],
        "pretrained": PRETRAINED,
        "benchmark": ["torch", "transformers>=5"],
        "dev": [
            *PRETRAINED,
            "build",
            "scipy",
            "threadpoolctl",
            "ipykernel",
            "nbclient",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "python-sat",
            "ruff",
            "scikit-learn",
            "unified-planning",
            "uv",
        ],
    },
)
