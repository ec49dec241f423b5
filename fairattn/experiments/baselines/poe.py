"""Product of experts (Clark et al. 2019), with an expert on a text's words or on a picture's untrained features."""

from functools import partial

from fairattn.experiments.method import Method
from fairattn.experiments.registry import register_method
from fairattn.experiments.stages import Stages
from fairattn.pipeline.word_expert import Expert, WithExpert, fit_expert


@register_method("poe")
class ProductOfExperts(WithExpert, Method):
    class Config(Expert, Method.Config):
        pass

    def prepare(self, stages: Stages) -> None:
        read = None if stages.is_text else stages.summaries
        chances = stages.compute(
            "expert", partial(fit_expert, stages.rows, self.config, stages.generator("expert rows"), read)
        )
        stages.details |= self.take_expert(chances, stages.rows, self.config).record(stages.class_count)
