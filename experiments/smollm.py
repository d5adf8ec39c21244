"""`smollm_arithmetic`: a pretrained language model learns to work out expressions and to erase."""

_SHARED = {"task.name": "arithmetic", "model.pretrained": "HuggingFaceTB/SmolLM2-135M"}

SETTINGS = {
    "small": _SHARED | {"task.size": "1-3", "model.context": 384, "data.row": 512},
    "paper": _SHARED | {"task.size": "1-10", "data.row": 2048},
}
