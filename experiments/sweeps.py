"""Named sweeps: `--sweep=NAME` stands for all the axes listed here."""

SWEEPS = {
    "qbf_modes": ["exp=qbf_direct,qbf_cot,qbf_pencil", "task.size=3,4"],
    "smollm_tuning": ["exp=smollm_arithmetic", "train.tune=markers,lora,full"],
}
