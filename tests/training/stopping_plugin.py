"""A plugin that sends its own process a signal in the middle of a step of the final stage."""

import os

from fairattn.training.loop import Loop

take_step = Loop._step


def step_or_stop(self, *args):
    take_step(self, *args)
    if self.name == "train" and self.progress.step == 9:
        os.kill(os.getpid(), int(os.environ["STOP_WITH"]))


Loop._step = step_or_stop
