import pytest
from cot_jax.experiments.sweeps import SWEEPS

from cot_jax.api.experiments import find_experiment
from cot_jax.config.schema import SCALES
from cot_jax.errors import UserError
from cot_jax.sweeps.points import points


def test_points_are_the_product_of_the_axes_and_stay_in_their_folder():
    found = points(["task.size=3,4", "exp=../a.py,b.py"], None, "small", {"seed": 1})
    assert [point.name for point in found[:2]] == [
        "task.size=3,exp=..%2Fa.py",
        "task.size=3,exp=b.py",
    ]
    assert found[3][1:4] == ("b.py", "small", {"seed": 1, "task.size": "4"})


def configs(sweeps, scale="small", settings=()):
    found = points(sweeps, None, None, dict(settings))
    return {
        p.name: find_experiment(p.experiment, scale, p.settings, p.defaults).config for p in found
    }


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("name", SWEEPS)
def test_every_named_sweep_is_valid(name, scale):
    assert len(set(configs([name], scale).values())) == len(points([name], None, None, {})) > 1


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    ("name", "may_differ"), [("accuracy", {"mode"}), ("convergence", {"mode", "model.context"})]
)
def test_cot_and_pencil_meet_on_equal_terms(name, may_differ, scale):
    found = configs([name], scale)
    for point in [point for point in found if "_cot" in point]:
        cot, pencil = found[point].settings(), found[point.replace("_cot", "_pencil")].settings()
        assert {key for key in cot if cot[key] != pencil[key]} <= may_differ
        assert cot["train.tokens"] > 0


def test_time_budget_can_reuse_the_runs_of_accuracy():
    assert configs(["time_budget"]).items() < configs(["accuracy"]).items()


def test_an_axis_picks_from_a_named_sweep_or_multiplies_it_and_a_flag_wins():
    sweeps = ["seed=1,2", "exp=einstein_cot,sat_cot", "accuracy", "task.size=10"]
    found = configs(sweeps, settings={"model.width": 32})
    assert list(found) == [f"exp=sat_cot,task.size=10,seed={seed}" for seed in (1, 2)]
    assert {(config.model.width, config.eval.count) for config in found.values()} == {(32, 100)}


@pytest.mark.parametrize(
    ("sweeps", "message"),
    [
        (["accuracy", "context"], "one named sweep"),
        (["accuracy", "task.size=11"], "unknown task.size in the sweep accuracy"),
        (["accuracy", "task.size=9", "exp=einstein_cot"], "at least one point"),
        (["accuracy", "mode=cot"], "--sweep=exp="),
    ],
)
def test_what_a_named_sweep_does_not_hold_is_refused(sweeps, message):
    with pytest.raises(UserError, match=message):
        points(sweeps, None, None, {})


@pytest.mark.parametrize(
    ("sweep", "message"), [("nonsense", "FLAG=VALUE"), ("sede=1,2", "did you mean seed")]
)
def test_a_mistyped_sweep_is_refused(sweep, message):
    with pytest.raises(UserError, match=message):
        points([sweep], "qbf_pencil", None, {})


@pytest.mark.parametrize("scale", SCALES)
def test_every_series_of_the_table_has_the_same_model_and_steps(scale):
    first = {}
    for config in configs(["table"], scale).values():
        alike = config.replace({"mode": "pencil", "seed": 0, "data.nodes_per_trace": 0})
        if config.mode == "direct":  # It has a schedule of its own.
            own = ("train.learning_rate", "train.muon_rate", "train.curriculum")
            alike = alike.replace({name: first[config.task.name].settings()[name] for name in own})
        assert first.setdefault(config.task.name, alike) == alike
    assert list(first) == ["qbf", "sat20"]
