"""Tables for generators: their scores across clients, and a run's generations."""

from typing import Any

from fairattn.reports.summary import encoder_note
from fairattn.reports.tables import Table, figure, percent, span

_TITLES = {
    "fid_all": "FID-all",
    "fid_avg": "FID-avg",
    "fid_gap": "Gap",
    "fid_avg_bound": "Bound on FID-avg",
    "kid_all": "KID-all",
    "kid_avg": "KID-avg",
}


def score_parts(record: dict[str, Any]) -> list[Table | str]:
    generators, ranks = record["generators"], record["rankings"]
    order, first = ranks["fid_all"], next(iter(generators.values()))
    keys = [key for key in _TITLES if first[key] is not None]

    def cell(name: str, key: str) -> str:
        value = generators[name][key]
        rank = 1 + sum(other[key] < value for other in generators.values())
        return figure(value) + (f" ({rank})" if key in ranks and order[1:] else "")

    totals = [[name, f"{generators[name]['n']:,}", *(cell(name, key) for key in keys)] for name in order]
    clients = [
        [name, row["name"], f"{row['n']:,}", percent(row["weight"]), figure(row["fid"]), figure(row["kid"])]
        for name in order
        for row in generators[name]["clients"]
    ]
    ranked = ", and ranks are in brackets" if len(order) > 1 else ""
    pooled = "" if "kid_all" in ranks else " KID-all needs the clients' features, and ranks exactly as KID-avg does."
    return [
        Table(["Generator", "Client", "Samples", "Weight %", "FID", "KID"], clients, text_columns=2),
        Table(["Generator", "Samples", *(_TITLES[key] for key in keys)], totals),
        f"Lower is better{ranked}. KID has the {record['kernel']['name']} kernel.{pooled}",
        encoder_note(record["encoder"]),
    ]


def generation_parts(record: dict[str, Any]) -> list[Table | str]:
    test = record["test"]
    generations = {str(number): scores for number, scores in enumerate(test["generations"], start=1)}
    titles = {"loss": "Test loss", "kl": "KL from the truth", "fid": "FID", "r_fair": "R_Fair"}
    shown = {key: titles[key] for key in titles if any(scores[key] is not None for scores in generations.values())}
    text = f"The loss is over {test['n']:,} real test rows, and FID against {test['fid_rows']:,} of them."
    if len(generations) > 1:
        text = f"Generation 1 is fitted to the real rows, and each later one to samples of the one before. {text}"
    totals = [[number, *(figure(scores[key]) for key in shown)] for number, scores in generations.items()]
    parts: list[Table | str] = [text, Table(["Generation", *shown.values()], totals)]
    rows = []
    for number, scores in generations.items():
        for row in scores["classes"]:
            shares = [percent(row["training_share"]), percent(row["generated_share"]), span(row["interval"])]
            rows.append([number, row["label"], *shares, figure(row["fid"])])
    if rows:
        parts += [
            Table(["Generation", "Class", "In training %", "Generated %", "95% interval", "FID"], rows, text_columns=2),
            "R_Fair is the rarest class's FID over the commonest's, so 1 is equal quality. A class with fewer than "
            f"{record['recipe']['score']['per_class']:,} samples has no FID. The classifier that sorts the samples "
            f"gets at least {percent(test['sorter_accuracy'])}% of each real class right.",
        ]
    if term := record["method"]["penalty_term"]:
        parts.append(f"At the end of the first fit, PLE's penalty adds {term:.2g} to a batch's loss.")
    return [*parts, *([encoder_note(test["encoder"])] if test["encoder"] else [])]
