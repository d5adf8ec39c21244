"""The PENCIL loss and the train step, compiled once over a mesh."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import Mesh

from cot_jax.config.schema import Config
from cot_jax.errors import UserError
from cot_jax.models.blueprint import Blueprint, Weights, backend_for, size_of
from cot_jax.models.origin import Origin
from cot_jax.nn.attention.backends import Backend
from cot_jax.nn.network import of_targets, read_out
from cot_jax.nn.views import TreeView
from cot_jax.pencil.cost import Cost, cost
from cot_jax.pencil.rows import Rows
from cot_jax.pencil.tree import NO_TARGET, Nodes
from cot_jax.pencil.vocabulary import Vocabulary
from cot_jax.sharding.devices import compiler_options
from cot_jax.sharding.mesh import replicated, row_sharding, weight_shardings
from cot_jax.training.attention_flops import attention_flops
from cot_jax.training.optimizer import make_optimizer
from cot_jax.training.parts import Parts


class State(NamedTuple):
    """All that a run carries from step to step. The data needs only `step`."""

    step: Array
    weights: Weights
    optimizer: Any


class Measures(NamedTuple):
    """What one step saw."""

    loss: Array
    token_errors: Array  # The share of targets that were not the likeliest token.
    gradient_norm: Array
    weight_norm: Array  # After the update, so that weights are known to be finite when saved.
    cost: Cost
    attention_flops: Array


class Trainer:
    """The compiled functions of one config on one mesh.

    The weights that a pretrained model keeps frozen are no part of the state, so they have no
    gradients, no optimiser state and no place in a checkpoint.
    """

    def __init__(
        self,
        config: Config,
        vocabulary: Vocabulary,
        mesh: Mesh,
        backend: Backend | None = None,  # Must be given for devices that are not at hand.
        origin: Origin = Origin(),  # noqa: B008
        parts: Parts = Parts(),  # noqa: B008
    ) -> None:
        self.config, self.mesh, self._origin, self._loss = config, mesh, origin, parts.loss
        self.shape = batch_shape(config)
        self.parts = config.train.accumulation * self.shape[0] // config.data.batch
        backend = backend or backend_for(config, mesh.local_devices[0])
        self.blueprint = Blueprint(config.model, len(vocabulary), backend, origin.in_training())
        shapes = self.blueprint.shapes()
        frozen = {name: shapes.pop(name) for name in list(shapes) if origin.is_frozen(name)}
        self._learnt = [name for name in self.blueprint.learnt() if name in shapes]
        self._optimizer = make_optimizer(
            config.train, mesh, self._of_learnt(shapes), parts.optimizer
        )
        self.abstract_state: State = _placed(jax.eval_shape(self._initial_state, shapes), mesh)
        self.abstract_frozen = _placed(frozen, mesh)
        self._shardings: State = jax.tree.map(lambda x: x.sharding, self.abstract_state)

    def initial_state(self) -> State:
        """At step 0."""
        start = jax.jit(self._initial_state, out_shardings=self._shardings, donate_argnums=0)
        return start(self._read(self.abstract_state.weights))

    def frozen(self) -> Weights:
        """The weights that are no part of the state."""
        return self._read(self.abstract_frozen) if self.abstract_frozen else {}

    def trace(self) -> jax.stages.Traced:
        """`(state, rows, frozen) -> (state, measures)`, ready to lower. It consumes the state."""
        sharding = row_sharding(self.mesh)
        field = functools.partial(jax.ShapeDtypeStruct, self.shape, sharding=sharding)
        outputs = self._shardings, replicated(self.mesh)
        options = compiler_options(self.blueprint.backend.platform, self.mesh)
        step = jax.jit(
            self._train_step, out_shardings=outputs, donate_argnums=0, compiler_options=options
        )
        rows = Rows._make([*[field(jnp.int32)] * len(Nodes._fields), field(jnp.float32)])
        return step.trace(self.abstract_state, rows, self.abstract_frozen)

    def lower(self) -> jax.stages.Lowered:
        """The same, ready to compile for the mesh's devices."""
        return self.trace().lower()

    def flops(self, targets: float, keys: float) -> float:
        """Of both passes, for targets whose context lengths sum to `keys`."""
        model, trained = self.config.model, size_of(self.abstract_state.weights)
        dense = 4 * self.blueprint.parameters + 2 * trained
        return dense * targets + 12 * model.layers * model.width * keys

    def _key(self) -> Array:
        return jax.random.key(jnp.uint32(self.config.seed))

    def _read(self, wanted: Weights) -> Weights:
        return self._origin.read(wanted, self.blueprint, self._key())

    def _of_learnt(self, weights: Weights) -> Weights:
        return {name: weights[name] for name in self._learnt}

    def _initial_state(self, given: Weights) -> State:
        weights = given or self.blueprint.initial(self._key())
        return State(
            jnp.zeros((), jnp.int32), weights, self._optimizer.init(self._of_learnt(weights))
        )

    def _measure(self, log_probs: Array, rows: Rows) -> tuple[Array, Array, Array]:
        """Each node's share of what to descend, its plain loss, and whether it is missed."""
        right, taught = of_targets(log_probs, rows.target), rows.target != NO_TARGET
        loss = self._loss(log_probs, rows) if self._loss else -rows.weight * right
        if jnp.shape(loss) != right.shape:
            raise UserError(f"the loss must give one number for each node, not {jnp.shape(loss)}")
        return jnp.where(taught, loss, 0), -right, taught & (right < log_probs.max(1))

    def _summed_loss(
        self, weights: Weights, rows: Rows, fixed: Weights
    ) -> tuple[Array, tuple[Array, Array]]:
        """What to descend, then the plain loss and the token errors."""
        blueprint, remat = self.blueprint, self.config.train.remat
        view = TreeView(rows.nodes, blueprint.config.context, self.mesh, blueprint.backend, remat)
        own, plain, missed = read_out(blueprint.build(fixed | weights), rows, view, self._measure)
        return own.sum(), (plain.sum(), missed.sum(dtype=jnp.float32))

    def gradients(
        self, weights: Weights, rows: Rows, fixed: Weights
    ) -> tuple[Weights, tuple[Array, Array]]:
        """(gradients, (loss, token errors)), each a mean over the targets of the whole batch."""
        differentiate = jax.grad(self._summed_loss, has_aux=True)
        parts = self.parts
        if parts == 1:
            sums = differentiate(weights, rows, fixed)
        else:

            def add_part(sums: Any, part: Rows) -> tuple[Any, None]:
                def added() -> Any:
                    return jax.tree.map(jnp.add, sums, differentiate(weights, part, fixed))

                if not self.config.rl.group:
                    return added(), None
                return jax.lax.cond((part.target != NO_TARGET).any(), added, lambda: sums), None

            # Part k takes every k-th row, which leaves each row on its device.
            split = jax.tree.map(lambda x: x.reshape(-1, parts, x.shape[1]).swapaxes(0, 1), rows)
            zeros = jax.tree.map(jnp.zeros_like, weights), (jnp.zeros(()), jnp.zeros(()))
            sums, _ = jax.lax.scan(add_part, zeros, split)
        targets = jnp.maximum((rows.target != NO_TARGET).sum(), 1)
        return jax.tree.map(lambda x: x / targets, sums)

    def _train_step(self, state: State, rows: Rows, frozen: Weights) -> tuple[State, Measures]:
        learnt = self._of_learnt(state.weights)
        gradients, (loss, errors) = self.gradients(learnt, rows, state.weights | frozen)
        updates, optimizer = self._optimizer.update(gradients, state.optimizer, learnt)
        if self.config.rl.group:  # Muon would make a full step of any momentum that is left.
            updates = optax.tree.scale((rows.target != NO_TARGET).any(), updates)
        learnt = optax.apply_updates(learnt, updates)
        norms = optax.tree.norm(gradients), optax.tree.norm(learnt)
        measures = Measures(loss, errors, *norms, cost(rows), attention_flops(rows.nodes))
        after = State(state.step + 1, state.weights | learnt, optimizer)
        return jax.tree.map(lambda new, old: new.astype(old.dtype), after, state), measures


def batch_shape(config: Config) -> tuple[int, int]:
    """A step's rows and their length.

    Samples get room for all of them to run to their limits twice over, for what is encoded again.
    They are computed `data.batch` rows at a time, and rows that stay empty are skipped.
    """
    data, rl = config.data, config.rl
    nodes = 2 * rl.problems * rl.group * (config.model.context + rl.budget)
    return data.batch * max(math.ceil(nodes / (data.batch * data.row)), 1), data.row


def _placed(shapes: Any, mesh: Mesh) -> Any:
    return jax.tree.map(
        lambda x, sharding: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding),
        shapes,
        weight_shardings(shapes, mesh),
    )
