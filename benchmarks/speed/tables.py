"""The speed benchmark's rows against their targets."""

from typing import Any, Literal, NamedTuple

from fairattn.reports.tables import Table, significant


class Goal(NamedTuple):
    work: str
    against: str
    kind: Literal["faster", "slower", "share", "seconds"]
    target: float


GOALS = {
    "cold": Goal("12 epochs of last-encoder training on CelebA, cold cache", "the plain way", "faster", 6),
    "warm": Goal("the same, warm cache", "the plain way", "faster", 30),
    "block": Goal("a step of the debiased block, 197 tokens", "the dense block", "faster", 6),
    "text_padded": Goal("MultiNLI fine-tuning", "padding to 128", "faster", 3),
    "text_trainer": Goal("the same", "Trainer with length grouping", "faster", 1),
    "step_vit": Goal("a step with placement=last, ViT", "the unwrapped model", "slower", 1.03),
    "step_bert": Goal("the same, BERT", "the unwrapped model", "slower", 1.03),
    "inference_vit": Goal("inference, ViT", "the unwrapped model", "slower", 1.02),
    "inference_bert": Goal("the same, BERT", "the unwrapped model", "slower", 1.02),
    "trainer": Goal("the trainer with its meters", "a bare loop", "slower", 1.05),
    "encoding": Goal("encoding into the cache", "the matrix-multiply rate", "share", 0.75),
    "audit": Goal("an audit of 1,000,000 rows", "", "seconds", 3),
    "audit_fairlearn": Goal("an audit of 10,000 rows", "fairlearn, 100 resamples", "faster", 20),
    "help": Goal("fairattn --help", "", "seconds", 0.5),
    "scale": Goal("a run on 200,000 rows", "one on 20,000", "slower", 11),
}
FIT_GOALS = {
    "precision_pictures": Goal("encoding pictures", "float32", "faster", 2),
    "precision_texts": Goal("encoding texts", "float32", "faster", 2),
    "peer_pictures": Goal("a cold fit on 10,000 pictures", "the plain script", "faster", 2),
    "peer_texts": Goal("a cold fit on 20,000 texts", "the plain script", "faster", 2),
    "labels": Goal("a cold fit on 28 labels, one thread", "one label", "slower", 2),
    "int8_export": Goal("1,000 texts through an int8 export, one thread", "a float32 one", "faster", 1.8),
    "fit_scale": Goal("fit on 1,000,000 texts, with a tiny encoder", "one on 100,000", "slower", 11),
}
STANDARD_GOALS = {
    "peer": Goal("a cold fit on 3,000 pictures", "the plain script", "faster", 1.2),  # 2 with VNNI or bfloat16
    "two_whole": Goal("the same on two processes of one thread", "one process of one thread", "faster", 1.4),
    "two_encoding": Goal("its encoding alone", "the same", "faster", 1.7),
}


def _verdict(goal: Goal, ours: float, other: float) -> tuple[str, str, bool]:
    match goal.kind:
        case "faster":
            return f"{significant(other / ours)}x as fast", f"{goal.target:g}x", other / ours >= goal.target
        case "slower":
            return f"{ours / other:.3f}x the time", f"{goal.target:g}x", ours / other <= goal.target
        case "share":
            return f"{other / ours:.0%} of it", f"{goal.target:.0%}", other / ours >= goal.target
        case "seconds":
            return f"{significant(ours)} s", f"{goal.target:g} s", ours < goal.target


def speed_table(rows: dict[str, dict[str, dict[str, Any]]], goals: dict[str, Goal]) -> Table:
    shown = []
    for name, goal in goals.items():
        sides = [rows[name][side] for side in ("fairattn", "other") if side in rows[name]]
        result, target, is_met = _verdict(goal, sides[0]["seconds"], sides[-1]["seconds"])
        seconds = " / ".join(significant(side["seconds"]) for side in sides)
        memory = " / ".join(f"{side['peak_mb']:,.0f}" for side in sides if side["peak_mb"] is not None)
        shown.append([goal.work, goal.against, result, target, "yes" if is_met else "no", seconds, memory])
    return Table(["Work", "Against", "Result", "Target", "Met", "Seconds", "Peak MB"], shown, text_columns=2)
