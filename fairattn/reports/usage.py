"""How a model's folder is opened and read without fairattn: the part of its card that has the sample."""

from pathlib import Path
from typing import Any

from fairattn.groups.windows import Pooling
from fairattn.reports.pages import render
from fairattn.reports.tables import Record, as_markdown

_TASKS = {"text": "text-classification", "image": "image-classification", "own_image": "image-classification"}
_LIBRARIES = {
    "transformers": "transformers",
    "own_code": "transformers",
    "peft": "peft",
    "timm": "timm",
    "onnx": "onnx",
}
_REMARKS = {
    "own_code": "Its head is code in this folder, so transformers needs trust_remote_code=True. Read that code first.",
    "peft": "It is an adapter, so transformers also needs peft and the base model.",
    "fairattn": "Only fairattn opens it: it has debiased attention, or an architecture that no library rebuilds.",
    "onnx": "model.onnx gives `logits`. interface.json has its inputs and their preparation, for programs.",
    None: "The folder has its weights. Open them, and prepare the inputs, with the code that trained it.",
}


def opener(description: Record, folder: Path) -> str | None:
    """What opens the folder. A repair's copy of someone else's does not say."""
    if "opens_with" in description:
        return description["opens_with"]
    if any(folder.glob("modeling_*.py")):
        return "own_code"
    if description["debias"]:
        return "fairattn"
    if description["library"] in ("transformers", "peft"):
        return description["library"]
    return "timm" if (folder / "config.json").is_file() else "fairattn"


def metadata(description: Record) -> dict[str, Any]:
    library = _LIBRARIES.get(description["opens_with"], description["opens_with"])
    return {"library_name": library, "pipeline_tag": _TASKS.get(description["preprocessing"]["kind"])}


def section(description: Record, threshold: list[str]) -> str:
    steps, classes, opens = description["preprocessing"], description["classes"], description["opens_with"]
    rule = "The answer is the class with the highest output."
    if description["is_multi_label"]:
        rule = "Each is a label of its own, which applies where its sigmoid is above 0.5."
    sentences = [" ".join([f"Its outputs are for {', '.join(classes)}, in that order. {rule}", *threshold])]
    if prompt := steps.get("prompt"):
        sentences.append(f"Put {prompt!r} before each text: fairattn.predict does, and transformers.pipeline does not.")
    if steps.get("pads_left"):
        sentences.append("In a batch, pad the texts on the left.")
    if steps.get("pooling"):
        pooling = Pooling(**steps["pooling"])
        longest, size = (count or steps["max_length"] for count in (pooling.longest, pooling.tokens))
        sentences.append(
            f"A text of over {longest} tokens is read in overlapping windows of {size}, and takes "
            f"{pooling.in_words(classes)}. fairattn.predict does that. transformers.pipeline and other programs read "
            "no windows, so they may decide such a text otherwise."
        )
    if opens is None or steps["kind"] not in _TASKS:
        return as_markdown("## Use", [*sentences, _REMARKS[None]])
    if steps["kind"] != "text" and opens in ("transformers", "own_code", "peft"):
        sentences.append("Install torchvision too. Without it, transformers resizes otherwise than in the test.")
    sentences.append(f"{_REMARKS.get(opens, '')} Run this in the model's folder:")
    return f"{as_markdown('## Use', sentences)}\n```python\n{_sample(description).strip()}\n```\n"


def _sample(description: Record) -> str:
    steps, classes, opens = description["preprocessing"], description["classes"], description["opens_with"]
    prompt, is_pair = "" if opens == "fairattn" else steps.get("prompt", ""), len(steps.get("columns", ())) == 2
    texts: Any = prompt + "A text to classify."
    if is_pair:
        texts = (texts, "Its partner.") if opens == "fairattn" else {"text": texts, "text_pair": "Its partner."}
    options: dict[str, Any] = {"top_k": len(classes)}
    if description["is_multi_label"]:
        options["function_to_apply"] = "sigmoid"
    if opens == "own_code":
        options["trust_remote_code"] = True
    if opens == "peft":  # an adapter's files do not name its classes
        options["model_kwargs"] = {"id2label": dict(enumerate(classes))}
    return render("sample.txt", **description, steps=steps, texts=texts, options=options, task=_TASKS[steps["kind"]])
