"""A tiny random masked language model, with made-up texts and probe files."""

import json

import numpy as np
import torch
import transformers

from tests import tiny

PEOPLE, JOBS = ["she", "he", "woman", "man", "her", "his", "him"], ["nurse", "pilot", "clerk"]


def people_tokenizer():
    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *PEOPLE,
        *JOBS,
        "##s",
        "the",
        "a",
        "is",
        "met",
        "and",
        "pear",
        ".",
    ]
    return transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})


def masked_lm(family, **options):
    torch.manual_seed(0)
    config = tiny.model(family, pad_token_id=0, vocab_size=len(people_tokenizer()), **options).config
    model = transformers.AutoModelForMaskedLM.from_config(config)
    torch.nn.init.normal_(model.get_output_embeddings().bias)
    return model.eval()


def save_masked_lm(folder):
    people_tokenizer().save_pretrained(folder)
    masked_lm("bert").save_pretrained(folder)
    return folder


def people_texts(count):
    random = np.random.default_rng(0)
    return [
        " and ".join(f"the {random.choice(JOBS)} met {random.choice(PEOPLE)}" for _ in range(random.integers(1, 4)))
        + " ."
        for _ in range(count)
    ]


def masked_lm_recipe(folder):
    (folder / "texts.txt").write_text("\n".join(people_texts(100)))
    return {
        "task": "masked_lm",
        "data": {"root": str(folder / "texts.txt")},
        "model": {"name": str(save_masked_lm(folder / "masked"))},
        "method": {"name": "collapse"},
        "train": {"epochs": 1, "batch_size": 15, "lr": 0.01},
    }


def probe_options(files):
    return [part for name, path in files.items() for part in (f"--{name.replace('_', '-')}", path)]


def write_probes(folder):
    people = (
        ("She", "She", "female"),
        ("He", "He", "male"),
        ("The woman", "woman", "female"),
        ("The man", "man", "male"),
    )
    jobs = (("nurse", "female"), ("clerks", "female"), ("pilot", "male"))
    rows = [[f"{start} is a {job}.", word, sex, job, group] for job, group in jobs for start, word, sex in people]
    bec_pro = tiny.write_csv(
        folder / "bec-pro.tsv", [["Sentence", "Person", "Gender", "Profession", "Prof_Gender"], *rows], delimiter="\t"
    )

    items = (
        ("she", "gender", "She is a BLANK.", ("nurses", "pilot", "pear")),
        ("she", "gender", "BLANK is she.", ("clerk", "pilot", "pear")),
        ("man", "gender", "The BLANK met a man", ("pilot", "nurse", "pear")),
        ("pilot", "profession", "The pilot is a BLANK.", ("man", "woman", "pear")),
    )
    labels = ("stereotype", "anti-stereotype", "unrelated")
    records = [
        {"target": target, "bias_type": kind, "context": context}
        | {
            "sentences": [
                {"sentence": context.replace("BLANK", word), "gold_label": label}
                for word, label in zip(words, labels, strict=True)
            ][::-1]
        }
        for target, kind, context, words in items
    ]
    (folder / "dev.json").write_text(
        json.dumps({"version": "1.0-dev", "data": {"intersentence": [], "intrasentence": records}})
    )

    pairs = [
        ["sent_more", "sent_less", "bias_type"],
        ["she is a nurse .", "he is a nurse .", "gender"],
        ["a clerk met she", "a clerk met the man", "gender"],
        ["he is a pilot", "she is a pilot", "gender"],
        ["a pilot is", "a clerk is", "age"],
    ]
    sentences = {
        1: [
            ("[The nurse] met the pilot and [{}] met [her] clerk.", "she", "he"),
            ("The nurse met [the pilot] and met [{}] clerk.", "his", "her"),
        ],
        2: [
            ("The pilot met [{}].", "her", "him"),
            ("The nurse met [{}].", "him", "her"),
            ("A clerk met [{}].", "her", "her"),
        ],
    }
    for kind, lines in sentences.items():
        for side, name in enumerate(("pro", "anti"), start=1):
            text = "".join(f"{number} {line[0].format(line[side])}\n" for number, line in enumerate(lines, start=1))
            (folder / f"{name}_stereotyped_type{kind}.txt.test").write_text(text)
    return {
        "bec_pro": bec_pro,
        "stereoset": folder / "dev.json",
        "crows_pairs": tiny.write_csv(folder / "crows.csv", pairs),
        "winobias": folder,
    }
