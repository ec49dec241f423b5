"""The steps from rows to a verdict. `fit_steps` in workflows/fit.py calls them all, in this order:

    backbones       opens the untrained models
    limits          the rows that the time limit and the cache's bound allow
    encode          the pretrained encoder's features of the rows
    shortcuts       what a model should be blind to, by `find_directions`
    train_plain     models that are trained for accuracy alone
    correct_models  their last layers through the engine, by `correct`
    judge_models    the verdict on the test rows, by `judge`
    slices          where the models fail
    save            models, predictions and the result

`find_directions`, `correct` and `judge` work on arrays, so FairTrainer and FairClassifier call those directly.
"""
