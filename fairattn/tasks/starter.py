"""The recipe that `init` writes and `fit` runs, apart from its data."""

import math

FEWEST_STEPS, MOST_EPOCHS, BATCH_SIZE = 400, 20, 32
TEXT_ENCODER, PICTURE_ENCODER, PICTURE_SIZE = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small", 98

_SECTIONS = """\
model:
  name: {encoder}
  debias: false # with fine_tune, true gives the last layer debiased attention
method:
  name: auto # trains a plain model, makes its last layer fairer, and gives a verdict
  group_rows: 0 # the most training and validation rows whose sensitive values may be read, or all
  objective: worst-group # or equalized-odds, equal-opportunity, demographic-parity
  operating_point: balanced # or natural, or a rate such as fpr=0.05 or recall=0.9
  fine_tune: false # true also trains the encoder, which pairs of texts need
train:
  encoder_precision: auto # int8 or bfloat16 for the frozen encoder, where that is faster and passes a check
  epochs: {epochs} # this and the rest are for a model that is fine-tuned
  batch_size: {batch_size}
  lr: {lr}
  head_lr: 1e-3
  max_grad_norm: 1
"""


def starter_sections(is_text: bool, train_rows: int) -> str:
    """As commented YAML."""
    text = f"{TEXT_ENCODER} # small and English; any Hugging Face encoder's name or folder will do"
    return _SECTIONS.format(
        encoder=text if is_text else f"{PICTURE_ENCODER} # any timm or Hugging Face image model will do",
        epochs=min(MOST_EPOCHS, math.ceil(FEWEST_STEPS * BATCH_SIZE / train_rows)),
        batch_size=BATCH_SIZE,
        lr="1e-4" if is_text else "2e-5",
    )
