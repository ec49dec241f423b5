"""`demo`: plain training, debiased attention and `auto` on digits whose colour gives the class away, and a verdict."""

from pathlib import Path

from fairattn.experiments.boards.board import collect
from fairattn.experiments.boards.leaderboard import leaderboard_files, write_leaderboard
from fairattn.experiments.train import train
from fairattn.reports.tables import Table, percent, significant, span
from fairattn.reports.verdict import verdict_line
from fairattn.support.console import note

RECIPES = {
    "erm": "plain (ERM)",
    "debiased": "debiased attention",
    "auto": "auto (as in fit)",
}


def run_demo(out: Path) -> list[Table | str]:
    leaderboard_files(out)
    rows = []
    for name, title in RECIPES.items():
        note(f"== {title}")
        result = train(f"digits/{name}", out=out / name)
        test = result.record.get("candidate", result.test)
        figures = [percent(test[figure]) for figure in ("accuracy", "worst_group_accuracy")]
        worst = span(test["intervals"]["worst_group_accuracy"])
        rows.append([title, *figures, worst, percent(test["equalized_odds"]), significant(result.cost["energy_wh"])])
    write_leaderboard(collect(out), out)
    return [
        "Is a handwritten digit 5 or more? In training, low digits are nearly all red and\n"
        "high ones blue. In the test, colour says nothing. No method is told the colours.",
        Table(["Training", "Accuracy", "Worst group", "95% interval", "EOd", "Wh"], rows),
        f"Percent, on {test['n']} test digits, one seed; energy is {result.cost['energy_source']}.\n"
        f"EOd is the gap in error rates between the colours. More in {out / 'leaderboard.html'}\n"
        f"and {out / 'auto' / 'report.html'}. Of its own models, auto says:\n",
        verdict_line(result.record["verdict"]),
    ]
