"""The docs' tables on a verdict from few labels."""

from statistics import fmean

from benchmarks.record import stored
from fairattn.metrics.intervals import MARGIN
from fairattn.reports.tables import Table, percent, significant

DRAWS, ROWS, COIN_ROUNDS = 200, 200, 3
BUDGETS, RANDOM_BUDGETS = (100, 200, 400), (100, 200, 400, 800)
LARGE_GAIN = 0.1


def _share(value: float) -> str:
    return f"{100 * value:.0f}"


def power() -> list[Table | str]:
    cases = {name: case for name, case in stored("few-labels")["suite"].items() if case["outcome"] == "fairer"}
    rows = [
        [
            name,
            f"{case['rows']:,}",
            percent(case["gain"]),
            *(f"{_share(case['chosen'][str(n)]['fairer'])} / {_share(case['random'][str(n)])}" for n in BUDGETS),
            _share(case["random"][str(RANDOM_BUDGETS[-1])]),
        ]
        for name, case in sorted(cases.items(), key=lambda item: -item[1]["gain"])
    ]
    header = ["Task", "Test rows", "Gain", *(f"{n} labels" for n in BUDGETS), f"{RANDOM_BUDGETS[-1]} at random"]
    large = [case for case in cases.values() if case["gain"] >= LARGE_GAIN]
    chosen = [case["chosen"][str(ROWS)]["fairer"] for case in large]
    at_random = [_share(fmean(case["random"][str(n)] for case in large)) for n in (ROWS, RANDOM_BUDGETS[-1])]
    return [
        Table(header, rows),
        f'On the {len(large)} gains of {100 * LARGE_GAIN:.0f} points or more, {ROWS} chosen labels say "fairer" in '
        f"{_share(fmean(chosen))}% of the draws, and in 90% or more on "
        f"{sum(share >= 0.9 for share in chosen)} of them. "
        f"{ROWS} random labels do in {at_random[0]}%, and {RANDOM_BUDGETS[-1]} in {at_random[1]}%.",
    ]


def coverage() -> list[Table]:
    result = stored("few-labels")
    suite = list(result["suite"].values())
    kinds = {
        "suite: 2 groups, 2 classes": [case for case in suite if case["groups"] == case["classes"] == 2],
        **{
            f"{name} ({case['groups']} groups, {case['classes']} classes)": [case]
            for name, case in result["suite"].items()
            if case["groups"] + case["classes"] > 4
        },
        **{name: [case] for name, case in result["simulated"].items()},
    }
    rows = [
        [
            name,
            str(len(cases)),
            *(
                percent(min(draws[figure] for case in cases for draws in case["chosen"].values()))
                for figure in ("gain", "accuracy", "worst_group")
            ),
            percent(fmean(case["chosen"][str(ROWS)]["width"] for case in cases)),
        ]
        for name, cases in kinds.items()
    ]
    return [Table(["Rows", "Tasks", "Gain", "A group's accuracy", "Worst group", "Width of the gain's"], rows)]


def rounds() -> list[str]:
    result = stored("few-labels")
    gains, advice = {name: gain["value"] for name, gain in result["class-gains"].items()}, result["advice"]
    better = [name for name, gain in result["class-gains"].items() if gain["low"] > 0 and gain["value"] > MARGIN]
    coins = [share for name, share in result["coins"].items() if name not in better]
    return [
        f'With groups drawn by coin, some look of {COIN_ROUNDS}, each after {ROWS} more labels, said "fairer" in '
        f"{percent(fmean(coins))}% of the draws on {len(coins)} runs, and in {percent(max(coins))}% on the worst.",
        f"On {len(better)} more runs the corrected model is better on the worst class, by "
        f"{percent(min(map(gains.get, better)))} to {percent(max(map(gains.get, better)))} points, and so truly better "
        "on any group that a coin makes. There it said so in "
        f"{_share(fmean(result['coins'][name] for name in better))}%.",
        f"Where all labels give a verdict, {advice['open']:,} draws of {ROWS} were inconclusive. For "
        f"{advice['advised']:,} of them `verify` named a number of rows, {advice['median_rows']:,.0f} in the median, "
        f"and those settled {_share(advice['settled'])}%. For the others it could name none, and asked for more.",
    ]


def speed() -> list[Table | str]:
    result = stored("few-labels")["speed"]
    rows = [[name, significant(seconds)] for name, seconds in result["seconds"].items()]
    return [
        Table([f"{result['rows']:,} test rows", "Processor seconds"], rows),
        f"Whole commands on short texts, measured on one thread of an {result['hardware']['cpu']}.",
    ]


TABLES = {
    "few-labels-power": power,
    "few-labels-coverage": coverage,
    "few-labels-rounds": rounds,
    "few-labels-speed": speed,
}
