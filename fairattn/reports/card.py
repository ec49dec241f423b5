"""A model card, in Markdown."""

from collections.abc import Sequence
from typing import Any

from fairattn.reports.identity import identity_parts, what_was_protected
from fairattn.reports.labels import audits_table, labels_table
from fairattn.reports.run_report import summary
from fairattn.reports.tables import Table, cost_table, figures_table, groups_table, labels_used, markdown_text
from fairattn.reports.verdict import verdict_line, with_shipped
from fairattn.runs.result import Result

_LIMITS = (
    "The figures hold for data like the test rows. Audit again on the data where the model will be used.",
    "Groups that the test rows do not record, and combinations of groups, may fare worse than any shown here.",
    "The intervals cover the draw of the test rows. They do not cover another seed, or errors in the labels.",
    "Equal error rates do not make a use fair. Whether this task should be automated is a separate question.",
)


def _usage(interface: dict[str, Any]) -> str:
    steps = interface["preprocessing"]
    if steps["kind"] == "text":
        prepare = (
            f"Tokenise {markdown_text(' and '.join(steps['columns']))} with tokenizer.json, cut to "
            f"{steps['max_length']} tokens, and pad on the right"
        )
    elif steps["kind"] == "own_image":
        prepare = "Prepare an RGB picture with " + (
            "timm.data.create_transform, given `timm` from interface.json"
            if steps["timm"]
            else "the image processor here"
        )
    else:
        prepare = (
            f"Resize the shorter side of an RGB picture to {steps['size']} (bicubic), cut out the central square, "
            f"divide by 255, subtract {steps['mean']}, divide by {steps['std']}, and put the channels first"
        )
    classes = list(map(markdown_text, interface["classes"]))
    afterwards = " Each is a label of its own, which applies where its logit is above 0." * interface["is_multi_label"]
    if pooling := steps.get("pooling"):
        size = pooling["tokens"] or steps["max_length"]
        afterwards += (
            f" Run a longer text in overlapping windows of {size} tokens, and take "
            + {
                "mean": "the mean of their logits.",
                "max": "each label's highest logit.",
                "telling": f"the window in which {classes[pooling['against']]} is least likely.",
            }[pooling["rule"]]
        )
    inputs = ", ".join(f"`{name}`" for name in interface["inputs"])
    return (
        f"{prepare}. model.onnx takes {inputs} and gives `logits` for the classes "
        f"{', '.join(classes)}, in that order.{afterwards} interface.json has "
        "the same facts for programs."
    )


def export_parts(interface: dict[str, Any]) -> list[Table | str]:
    """How far the export is the model."""
    if not (int8 := interface.get("int8")):
        return [f"In onnxruntime the logits are within {interface['largest_difference']:.1e} of torch's."]
    text = (
        f"The export computes in 8-bit integers, and takes one row at a time. On the {int8['rows']:,} test rows, "
        f"{int8['agreement']:.1%} of its answers are those of the model in float32. Its own audit:"
    )
    return [text, audits_table(int8["test"]["labels"]) if "labels" in int8["test"] else figures_table(int8["test"])]


def _verdict(record: dict[str, Any]) -> list[str]:
    names = with_shipped(record)
    shipped = names[record["shipped"]].lower()
    sentences = [verdict_line(record["verdict"]), f"This is the model that ships: {shipped}."]
    sentences += [*what_was_protected(record), *(p for p in identity_parts(record, names) if isinstance(p, str))]
    return list(map(markdown_text, sentences))


def _training(result: Result) -> Sequence[str | Table]:
    record = result.record
    recipe, data = record["recipe"], record["data"]
    sizes = ", ".join(f"{counts['rows']:,} {name}" for name, counts in data["splits"].items())
    attention = "with" if recipe["model"].get("debias") else "without"
    making = ", put through a repair" if result.task == "repair" else f" {attention} debiased attention, trained"
    model = record["model"]["name"]
    target = recipe["data"]["target"] or ", ".join(recipe["data"].get("labels", ())) or "the label"
    return [
        *(_verdict(record) if "verdict" in record else []),
        *map(markdown_text, [] if "labels" in record else summary(result)),
        "## Data",
        markdown_text(
            f"Source: {recipe['data']['name']}. Target: {target}. Rows: {sizes}. "
            f"Audited by: {', '.join(data['sensitive']) or 'nothing'}. Fingerprint: {data['fingerprint']}."
        ),
        "## Method",
        markdown_text(
            f"{'A local model' if model.startswith(('/', '.', '~')) else model}{making} "
            f"by the method {recipe['method']['name']} with seed {recipe['train']['seed']}. Group labels used: "
            f"{labels_used(record)}. Made with fairattn {record['versions']['fairattn']}."
        ),
        "## Results on the test rows",
        *([labels_table(record)] if "labels" in record else [figures_table(result.test), groups_table(result.test)]),
        "## Cost",
        cost_table(result.cost | {"stages": []}),
    ]


def model_card(result: Result | None, interface: dict[str, Any]) -> str:
    about = _training(result) if result else ["This model came without its run folder, so it has no audit."]
    limits = [*_LIMITS, *map(markdown_text, result.test["warnings"] if result else [])]
    parts = [
        "# Model card",
        *about,
        "## Use",
        _usage(interface),
        *export_parts(interface),
        "## Limits",
        "\n".join(f"- {line}" for line in limits),
    ]
    return "\n\n".join(part if isinstance(part, str) else part.to_markdown() for part in parts) + "\n"
