"""One run of the task `generation`: fit a generator, refit it to its own samples, and score each generation."""

import copy
import hashlib
from typing import Any

import numpy as np
import torch
from torch import nn

from fairattn.data.config import PointsConfig
from fairattn.errors import FairattnError
from fairattn.generative import fitting, models, pictures
from fairattn.generative.config import PIXELS, GeneratorConfig, Penalized, Smoothed
from fairattn.generative.evaluation import evaluate
from fairattn.generative.generator import Generator
from fairattn.generative.ple.diagnosis import ple_facts
from fairattn.generative.ple.penalty import PLE, check_generative
from fairattn.generative.points import Points, load_points
from fairattn.generative.report import generation_parts
from fairattn.generative.scoring.encoder import encoder_named
from fairattn.generative.scoring.features import some_rows
from fairattn.models.fingerprints import weights_digest
from fairattn.runs.folder import RunFolder
from fairattn.runs.identity import GIVEN_WEIGHTS
from fairattn.runs.recipe import Recipe
from fairattn.runs.upgrade.records import DATA
from fairattn.support.console import note
from fairattn.training.batches import derived_seed
from fairattn.training.session import Session


class GenerationRun:
    parts = staticmethod(generation_parts)

    @staticmethod
    def read_data(recipe: Recipe[PointsConfig, GeneratorConfig], given: Any, folder: RunFolder) -> Points:
        return load_points(recipe.data, given, folder)

    def __init__(
        self,
        recipe: Recipe[PointsConfig, GeneratorConfig],
        points: Points,
        session: Session,
        given: nn.Module | None,
        trust_remote_code: bool,
    ) -> None:
        self.recipe, self.points, self.session, self._given = recipe, points, session, given
        self.splits = points.splits
        if given is not None:
            check_generative(given)
        elif recipe.model.name == "vae" and not points.are_pictures:
            raise FairattnError(
                "The VAE makes pictures, and these data are numbers. Set model.name=mixture, or pass a folder or "
                "data set of pictures."
            )
        if recipe.score.encoder != PIXELS and not points.are_pictures:
            raise FairattnError("Numbers are scored as they are, without an encoder. Remove score.encoder.")
        self._encoder = encoder_named(recipe.score.encoder, None, trust_remote_code) if points.are_pictures else None
        rows = {name: len(values) for name, values in points.values.items()}
        self.description: dict[str, Any] = {
            "fingerprint": points.fingerprint(),
            "classes": list(points.classes),
            "splits": {name: {"rows": count} for name, count in rows.items()},
        }
        note("; ".join(f"{name}: {count:,} rows" for name, count in rows.items()) + ".")

    def identity(self) -> dict[str, str]:
        state = hashlib.sha256()
        for weight in self._given.parameters() if self._given is not None else ():
            state.update(repr(weight.shape).encode() if weight.requires_grad else weight.cpu().numpy().tobytes())
        given = {} if self._given is None else {GIVEN_WEIGHTS: weights_digest(self._given)}
        return {DATA: self.description["fingerprint"], "frozen weights": state.hexdigest()[:16]} | given

    def complete(self, folder: RunFolder) -> dict[str, Any]:
        session, seed = self.session, self.recipe.train.seed
        rows = self.points.values["train"]
        first, ple = self._fit(1, rows)
        generators = [first]
        for number in range(2, self.recipe.method.generations + 1):
            with session.charging("sampling"), session.meter.flops.counting():
                rows = generators[-1].sample(len(rows), seed=derived_seed(seed, "rows", number))
            generators.append(self._fit(number, rows)[0])
        with session.charging("test"), session.meter.flops.counting():
            test = evaluate(generators, self.points, self._encoder, self.recipe.score, seed)
            facts = self._ple_facts(first, ple)
        for message in (*test["warnings"], *facts["warnings"]):
            session.warn(message)
        if session.accelerator.is_main_process:
            first.save(folder.model)
            if self.points.are_pictures:
                shown = [generator.sample(pictures.GRID_COLUMNS) for generator in generators]
                pictures.write_picture(pictures.grid(shown), folder.samples)
        name = self.recipe.model.name if self._given is None else type(self._given).__name__
        return {
            "group_labels": "none",
            "test": test,
            "method": {"name": self.recipe.method_name, **facts},
            "model": {"name": name, "parameters": sum(weight.numel() for weight in first.parameters())},
        }

    def _fit(self, number: int, rows: np.ndarray) -> tuple[Generator, PLE | None]:
        recipe, name, are_pictures = self.recipe, f"generation-{number}", self.points.are_pictures
        shape = (rows.shape[3], *rows.shape[1:3]) if are_pictures else rows.shape[1:]
        torch.default_generator.manual_seed(derived_seed(recipe.train.seed, name, "model"))
        if self._given is None:
            model = models.build(recipe.model, shape)
            generator = Generator(model, recipe.model, shape, are_pictures, recipe.data.columns)
            if not are_pictures:
                generator.standardize_like(rows)
            if isinstance(model, models.Mixture):
                points = generator.to_points(rows[some_rows(len(rows))])
                fitting.start_mixture(model, points, derived_seed(recipe.train.seed, name))
        else:
            generator = Generator(copy.deepcopy(self._given).cpu(), None, shape, are_pictures, recipe.data.columns)
        if isinstance(recipe.method, Smoothed):
            fitting.fit_by_em(self.session, name, generator, rows, recipe.method.prior)
            return generator, None
        ple = recipe.method if isinstance(recipe.method, Penalized) else None
        share = number / recipe.method.generations
        return generator, fitting.fit_by_gradient(self.session, name, generator, rows, ple, share)

    @torch.no_grad()
    def _ple_facts(self, generator: Generator, ple: PLE | None) -> dict[str, Any]:
        if ple is None:
            return {"sensitivity": None, "penalty_term": None, "warnings": []}
        values = self.points.values["train"]
        rows = np.random.default_rng(0).permutation(len(values))[: self.recipe.train.batch_size]
        sensitivity = self._sensitivity(generator, ple) if self.points.classes else None
        return {"sensitivity": sensitivity, **ple_facts(ple, generator.to_points(values[rows]))}

    def _sensitivity(self, generator: Generator, ple: PLE) -> float:
        """How far the weights for the rarest class alone are from those for the commonest, relative to their size."""
        labels = self.points.labels["train"]
        order, weights = np.argsort(np.bincount(labels)), []
        for code in (order[-1], order[0]):
            members = np.flatnonzero(labels == code)
            fitted = ple.hypernetwork(generator.blocks(self.points.values["train"][members[some_rows(len(members))]]))
            weights.append(torch.cat([weight.flatten() for weight in fitted.values()]))
        return float((weights[1] - weights[0]).norm() / weights[0].norm())
