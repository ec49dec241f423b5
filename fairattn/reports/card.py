"""A model card, in Markdown."""

from collections.abc import Sequence
from pathlib import Path

from fairattn.groups.windows import Pooling
from fairattn.reports import tables
from fairattn.reports.identity import identity_parts, what_was_protected
from fairattn.reports.labels import audits_table, labels_table
from fairattn.reports.run_report import summary
from fairattn.reports.tables import Record, Table, as_markdown, figures_table, markdown_text
from fairattn.reports.verdict import verdict_line, what_the_groups_rest_on, with_shipped
from fairattn.runs.next_step import for_run
from fairattn.runs.result import Result

_LIMITS = (
    "The figures hold for data like the test rows. Audit again on the data where the model will be used.",
    "Groups that the test rows do not record, and combinations of groups, may fare worse than any shown here.",
    "The intervals cover the draw of the test rows. They do not cover another seed, or errors in the labels.",
    "Equal error rates do not make a use fair. Whether this task should be automated is a separate question.",
)


def _preparation(steps: Record) -> str:
    if steps["kind"] == "text":
        columns = markdown_text(" and ".join(steps["columns"]))
        side = "left" if steps.get("pads_left") else "right"
        return f"Tokenise {columns} with tokenizer.json, cut to {steps['max_length']} tokens, and pad on the {side}."
    if steps["kind"] == "own_image" and steps["timm"]:
        return "Prepare an RGB picture with timm.data.create_transform, given `timm` from interface.json."
    if steps["kind"] == "own_image":
        return "Prepare an RGB picture with the image processor here."
    return (
        f"Resize the shorter side of an RGB picture to {steps['size']} (bicubic), cut out the central square, "
        f"divide by 255, subtract {steps['mean']}, divide by {steps['std']}, and put the channels first."
    )


def _usage(interface: Record) -> str:
    steps, classes = interface["preprocessing"], list(map(markdown_text, interface["classes"]))
    inputs = ", ".join(f"`{name}`" for name in interface["inputs"])
    text = f"model.onnx takes {inputs} and gives `logits` for the classes {', '.join(classes)}, in that order."
    if interface["is_multi_label"]:
        text += " Each is a label of its own, which applies where its logit is above 0."
    text = " ".join([text, *map(markdown_text, _unlike_a_pipeline(steps, interface["classes"]))])
    return f"{_preparation(steps)} {text} interface.json has the same facts for programs."


def _unlike_a_pipeline(steps: Record, classes: Sequence[str]) -> list[str]:
    sentences = []
    if prompt := steps.get("prompt"):
        sentences.append(f"Put {prompt!r} before each text: fairattn.predict does, and transformers.pipeline does not.")
    if steps.get("pooling"):
        pooling = Pooling(**steps["pooling"])
        longest, size = (count or steps["max_length"] for count in (pooling.longest, pooling.tokens))
        sentences.append(
            f"A text of over {longest} tokens is read in overlapping windows of {size}, and takes "
            f"{pooling.in_words(classes)}. fairattn.predict does that. transformers.pipeline and other programs read "
            "no windows, so they may decide such a text otherwise."
        )
    return sentences


def reading_card(steps: Record, classes: Sequence[str]) -> str | None:
    """For a model's own folder, where other programs would read its inputs otherwise than it was tested."""
    if not (sentences := _unlike_a_pipeline(steps, classes)):
        return None
    return as_markdown("# Model card", [*sentences, "The report.html of the run that made it has its audit."])


def export_parts(interface: Record) -> list[Table | str]:
    """How far the export is the model."""
    if not (int8 := interface.get("int8")):
        return [f"In onnxruntime the logits are within {interface['largest_difference']:.1e} of torch's."]
    text = (
        f"The export computes in 8-bit integers, and takes one row at a time. On the {int8['rows']:,} test rows, "
        f"{int8['agreement']:.1%} of its answers are those of the model in float32. Its own audit:"
    )
    return [text, audits_table(int8["test"]["labels"]) if "labels" in int8["test"] else figures_table(int8["test"])]


def _verdict(record: Record) -> list[str]:
    names = with_shipped(record)
    shipped = names[record["shipped"]].lower()
    sentences = [verdict_line(verdict := record["verdict"])]
    if "described" in record:
        return [
            *sentences,
            f"This card is of another model than the one that ships: {names[record['described']].lower()}.",
        ]
    sentences.append(f"This is the model that the run keeps for shipping: {shipped}.")
    if verdict["outcome"] == "inconclusive" or verdict.get("is_near_chance"):
        sentences.append(for_run(verdict["next_step"], Path("RUN")))
    sentences += what_the_groups_rest_on(record)
    return [*sentences, *what_was_protected(record), *(p for p in identity_parts(record, names) if isinstance(p, str))]


def _training(result: Result) -> list[str]:
    record = result.record
    recipe, data = record["recipe"], record["data"]
    sizes = ", ".join(f"{counts['rows']:,} {name}" for name, counts in data["splits"].items())
    attention = "with" if recipe["model"].get("debias") else "without"
    making = ", put through a repair" if result.task == "repair" else f" {attention} debiased attention, trained"
    model = record["model"]["name"]
    target = recipe["data"]["target"] or ", ".join(recipe["data"].get("labels", ())) or "the label"
    source = (
        f"Source: {recipe['data']['name']}. Target: {target}. Rows: {sizes}. "
        f"Audited by: {', '.join(data['sensitive']) or 'nothing'}. Fingerprint: {data['fingerprint']}."
    )
    method = (
        f"{'A local model' if model.startswith(('/', '.', '~')) else model}{making} "
        f"by the method {recipe['method']['name']} with seed {recipe['train']['seed']}. Group labels used: "
        f"{tables.labels_used(record)}. Made with fairattn {record['versions']['fairattn']}."
    )
    method += "".join(f" {name} was at commit {commit}." for name, commit in record.get("revisions", {}).items())
    opening = _verdict(record) if "verdict" in record else []
    if "labels" in record and "described" in record:
        figures = [audits_table({name: each["test"] for name, each in record["labels"].items() if each["test"]})]
    elif "labels" in record:
        figures = [labels_table(record)]
    else:
        opening += summary(result)
        figures = [figures_table(result.test), tables.groups_table(result.test)]
    return [
        as_markdown("# Model card", opening),
        as_markdown("## Data", [source]),
        as_markdown("## Method", [method]),
        as_markdown("## Results on the test rows", figures),
        as_markdown("## Cost", [tables.cost_table(result.cost | {"stages": []})]),
    ]


def model_card(result: Result | None, interface: Record) -> str:
    alone = as_markdown("# Model card", ["This model came without its run folder, so it has no audit."])
    sections = _training(result) if result else [alone]
    sections.append(as_markdown(f"## Use\n\n{_usage(interface)}", export_parts(interface)))
    limits = [*_LIMITS, *map(markdown_text, result.test["warnings"] if result else [])]
    sections.append("## Limits\n\n" + "".join(f"- {line}\n" for line in limits))
    return "\n".join(sections)
