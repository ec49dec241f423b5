"""The one training loop. It knows nothing of the task, and takes up again from its last checkpoint."""

import math
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fairattn.cost.amount import Cost
from fairattn.errors import FairattnError
from fairattn.groups.selection import choose
from fairattn.support.console import note, progress
from fairattn.support.devices import Halving, widest_float
from fairattn.training import optimization
from fairattn.training.batches import derived_seed
from fairattn.training.checkpoints import Checkpoint, Checkpoints
from fairattn.training.config import TrainConfig
from fairattn.training.job import RowsJob
from fairattn.training.optimization import changing_state, lr_factor
from fairattn.training.session import Session

FINAL_STAGE = "train"
MOST_SECONDS_UNSAVED = 120
WORK_PER_SAVE = 40  # seconds of training for each second that a checkpoint takes to write
_STEPS_BETWEEN_CHECKS = 50  # reading the loss makes an accelerator wait


@dataclass
class Progress:
    """What a checkpoint records beside tensors."""

    step: int = 0
    finished: bool = False
    reached_budget: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, dict[str, Any]] = field(default_factory=dict)  # criterion: the entry of `history` it chose
    loss_steps: int = 0
    cost: dict[str, Any] = field(default_factory=Cost().to_dict)
    flops_by_shape: dict[str, int] = field(default_factory=dict)
    scaler: dict[str, Any] | None = None


@dataclass(frozen=True)
class Selected:
    step: int
    scores: dict[str, float]
    state: dict[str, Tensor]


class Loop:
    def __init__(
        self,
        session: Session,
        name: str,
        job: RowsJob,
        config: TrainConfig,
        criteria: list[str],
        budget_share: float = 1.0,
        store: Checkpoints | None = None,
    ) -> None:
        """Without `criteria` nothing is validated. The stage ends once the run has spent `budget_share` of a budget.

        A stage that several runs reuse keeps its checkpoints in a `store` outside the run.
        """
        self.checkpoints = store or session.checkpoints
        self.session, self.name, self.job, self.config = session, name, job, config
        self.criteria, self.budget_share = criteria, budget_share
        self.steps_per_epoch = math.ceil(job.batches_per_epoch / config.gradient_accumulation)
        self.total = min(math.ceil(config.epochs * self.steps_per_epoch), config.max_steps or 2**62)
        self.validation_steps = max(1, round(self.steps_per_epoch / config.validations_per_epoch))
        self.progress = Progress()
        self.best_states: dict[int, dict[str, Tensor]] = {}  # by step
        self._halving = Halving(self._say_halved)
        self.loss_sum = torch.zeros((), dtype=widest_float(session.device), device=session.device)

    def run(self) -> dict[str, Selected]:
        """Train, and give each criterion's choice. Without criteria, that is the last step under "last"."""
        session = self.session
        self.job.objective.to(session.device)
        checkpoint = self.checkpoints.latest(self.name)
        if checkpoint is not None:
            self._restore(checkpoint)
        (steps,) = session.sum(self.progress.step)
        if session.sum(steps != self.progress.step * session.accelerator.num_processes)[0]:
            raise FairattnError(
                f"The processes find different checkpoints in {self.checkpoints.folder}. Share it between machines."
            )
        if not self.progress.finished:
            with session.deferring_signals():
                self._train(checkpoint)
        done = self.progress
        session.ledger[self.name] = Cost.from_dict(done.cost)
        session.history += [{"stage": self.name, **entry} for entry in done.history]
        session.steps += done.step
        session.reached_budget |= done.reached_budget
        return {
            criterion: Selected(entry["step"], entry["validation"], self.best_states[entry["step"]])
            for criterion, entry in done.best.items()
        }

    def run_to_last(self) -> None:
        """Train, and leave the last step's weights in the job's product."""
        restore_state(self.job.product, self.run()["last"].state)

    def _train(self, checkpoint: Checkpoint | None) -> None:
        session, state, accelerator = self.session, self.progress, self.session.accelerator
        parameters = [parameter for network in self.job.networks for parameter in network]
        optimizer = optimization.make_optimizer(parameters, self.job.own_rates, self.config)
        if checkpoint is not None:
            optimization.restore_optimizer(optimizer, checkpoint.section("optimizer"))
            note(f"{self.name}: resuming at step {state.step:,} of {self.total:,}")
        objective, optimizer = accelerator.prepare(self.job.objective.train(), optimizer)
        if accelerator.scaler is not None and state.scaler:
            accelerator.scaler.load_state_dict(state.scaler)
        mark, earlier = session.meter.read(fresh=True), Cost.from_dict(state.cost)
        cost, step_share = earlier, 1 / self.total
        saved_at, seconds_to_save = time.monotonic(), 0.0
        with progress(self.name, self.total, state.step) as advance:
            for batches, upcoming in pairwise(self._remaining_steps()):
                if state.step + 1 < self.total:
                    for rows in self._split(upcoming):
                        self.job.expect(rows, derived_seed(self.config.seed, self.name, state.step + 1))
                start = max(state.step / self.total, self._budget_progress(cost))
                self._step(objective, optimizer, batches, lr_factor(start, start + step_share, self.config))
                cost = earlier + session.cost_since(mark)
                # Under a budget the schedule runs on what is spent, so the rate has decayed when it runs out.
                step_share = max(1 / self.total, self._budget_progress(cost) / state.step)
                state.reached_budget = self._budget_progress(cost) >= 1
                state.finished = state.reached_budget or state.step == self.total
                at_validation = state.finished or state.step % self.validation_steps == 0
                if at_validation:
                    self._validate()
                    cost = earlier + session.cost_since(mark, fresh=state.finished)
                    if not state.finished and self._budget_progress(cost) >= 1:
                        state.finished = state.reached_budget = True
                unsaved = time.monotonic() - saved_at
                is_due = unsaved > max(WORK_PER_SAVE * seconds_to_save, 0 if at_validation else MOST_SECONDS_UNSAVED)
                if self.config.checkpoint_steps:
                    is_due = state.step % self.config.checkpoint_steps == 0
                is_due, stop = map(bool, session.sum(is_due, session.is_asked_to_stop))
                if is_due or stop or state.finished:
                    began, state.cost = time.monotonic(), cost.to_dict()
                    self._save(optimizer)
                    saved_at = time.monotonic()
                    seconds_to_save = saved_at - began
                advance(state.step)
                if stop or state.finished:
                    break
        accelerator.unwrap_model(objective, keep_fp32_wrapper=False)
        # free_memory would also run the garbage collector, which takes longer than a short stage.
        accelerator._models, accelerator._optimizers = [], []

    def _budget_progress(self, cost: Cost) -> float:
        """How much is spent of what the budget leaves for this stage."""
        before, now = self.session.budget_used(Cost()), self.session.budget_used(cost)
        if before >= self.budget_share:
            return float(self.progress.step > 0)  # one step, so that there is a model
        return (now - before) / (self.budget_share - before)

    def _remaining_steps(self) -> Iterator[list[np.ndarray]]:
        epoch, first = divmod(self.progress.step, self.steps_per_epoch)
        size = self.config.gradient_accumulation
        while True:
            batches = self.job.batches(epoch)
            yield from (batches[step * size : (step + 1) * size] for step in range(first, self.steps_per_epoch))
            epoch, first = epoch + 1, 0

    def _step(self, objective: nn.Module, optimizer: Any, batches: list[np.ndarray], rate_share: float) -> None:
        session, state, accelerator = self.session, self.progress, self.session.accelerator
        # Seeding each step afresh leaves no random state to save.
        seed = derived_seed(self.config.seed, self.name, state.step)
        torch.default_generator.manual_seed(seed + accelerator.process_index)
        if session.device.type != "cpu":
            torch.get_device_module(session.device).manual_seed(seed + accelerator.process_index)
        self._halving.attempt(lambda _: self._take_gradients(objective, batches, seed), max(map(len, batches)))
        if self.config.max_grad_norm is not None:
            accelerator.unscale_gradients()
            for network in filter(None, self.job.networks):
                nn.utils.clip_grad_norm_(network, self.config.max_grad_norm)
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * rate_share
        optimizer.step()
        optimizer.zero_grad()
        state.step += 1
        state.loss_steps += 1
        self.job.after_step(state.step)
        if session.device.type == "cpu" or state.step % _STEPS_BETWEEN_CHECKS == 0:
            self._check_loss()

    def _split(self, batches: list[np.ndarray]) -> list[np.ndarray]:
        most = self._halving.most_rows or math.inf
        return [part for rows in batches for part in np.array_split(rows, max(1, math.ceil(len(rows) / most)))]

    def _take_gradients(self, objective: nn.Module, batches: list[np.ndarray], seed: int) -> None:
        session, accelerator, size, losses = self.session, self.session.accelerator, sum(map(len, batches)), []
        objective.zero_grad()  # of an attempt that did not fit in memory
        parts = self._split(batches)
        for number, rows in enumerate(parts, start=1):
            batch, shape = self.job.load(rows, seed)
            with (
                accelerator.no_sync(objective) if number < len(parts) else nullcontext(),
                session.meter.flops.counting(self.progress.flops_by_shape, shape),
            ):
                loss = objective(batch) * (len(rows) / size)
                accelerator.backward(loss)
            losses.append(loss.detach())
        for loss in losses:
            self.loss_sum += loss

    def _say_halved(self, size: int) -> None:
        if self.session.accelerator.num_processes > 1:  # the others are already waiting for this one's gradients
            raise FairattnError(
                f"A batch of {size} does not fit in memory. Halve train.batch_size and double "
                "train.gradient_accumulation."
            )
        self.session.warn(
            f"A batch of {size} does not fit in memory, so the stage {self.name!r} adds up the gradients of its "
            "halves. Statistics and losses that span a batch now span half of one."
        )

    def _check_loss(self) -> None:
        if not math.isfinite(total := float(self.loss_sum)):
            rate = "train.lr" if self.config.lr == self.session.config.lr else "the method's learning rate for it"
            raise FairattnError(
                f"The loss turned {'NaN' if math.isnan(total) else 'infinite'} by step {self.progress.step:,} of the "
                f"stage {self.name!r}. Lower {rate} (now {self.config.lr:g}), set train.max_grad_norm, or leave "
                "fp16, and check the inputs for NaN."
            )

    def _validate(self) -> None:
        self._check_loss()
        state = self.progress
        scores = self.job.validate() if self.criteria else {}
        self.job.objective.train()
        loss = float(self.loss_sum) / state.loss_steps
        entry = {"step": state.step, "epoch": state.step / self.steps_per_epoch, "loss": loss, "validation": scores}
        state.history.append(entry)
        self.loss_sum.zero_()
        state.loss_steps = 0
        logged = {f"{self.name}/validation_{name}": score for name, score in scores.items()}
        logged[f"{self.name}/loss"] = loss
        self.session.accelerator.log(logged, self.session.steps + state.step)

        earlier = [before["validation"] for before in state.history]
        for criterion in self.criteria or ["last"]:
            rivals = {"kept": state.best.get(criterion, entry)["validation"], "new": scores}
            is_first_or_last = criterion == "last" or criterion not in state.best
            if is_first_or_last or choose(rivals, criterion, self.job.class_count, earlier) == "new":
                state.best[criterion] = entry
        chosen = {best["step"] for best in state.best.values()}
        self.best_states = {step: weights for step, weights in self.best_states.items() if step in chosen}
        if state.step in chosen:
            self.best_states[state.step] = optimization.snapshot(self.job.product)

    def _save(self, optimizer: Any) -> None:
        self._check_loss()
        accelerator, state = self.session.accelerator, self.progress
        state.scaler = accelerator.scaler and accelerator.scaler.state_dict()
        sections = {f"best{step}": weights for step, weights in self.best_states.items()}
        if not state.finished:
            sections["objective"] = changing_state(self.job.objective)
            sections["optimizer"] = optimization.optimizer_state(optimizer)
            sections["loop"] = {"loss_sum": self.loss_sum}
        if accelerator.is_main_process:
            self.checkpoints.write(self.name, state.step, sections, asdict(state))

    def _restore(self, checkpoint: Checkpoint) -> None:
        state = self.progress = Progress(**{key: value for key, value in checkpoint.record.items() if key != "format"})
        self.best_states = {best["step"]: checkpoint.section(f"best{best['step']}") for best in state.best.values()}
        if not state.finished:
            restore_state(self.job.objective, checkpoint.section("objective"))
            self.loss_sum.copy_(checkpoint.tensors["loop/loss_sum"].to(self.loss_sum.dtype))
        if self.checkpoints is self.session.checkpoints or not state.finished:  # reuse is no resuming
            self.session.resumed_from_step = self.session.steps + state.step


def restore_state(module: nn.Module, state: dict[str, Tensor]) -> None:
    if set(state) != set(changing_state(module)):
        raise FairattnError(
            "The checkpoint does not fit the model and method, so one of them has changed since the run began. "
            "Undo that change, or train into a new folder."
        )
    module.load_state_dict(state, strict=False)
