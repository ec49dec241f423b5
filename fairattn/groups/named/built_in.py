"""The built-in attributes, in the form that `--protect` takes. All of these words are model-labelled."""

FOR_PICTURES = {
    "sex": "a photo of a woman | a photo of a man",
    "age": "a photo of a young person | a photo of an old person",
    "race": "a photo of a white person | a photo of a black person | a photo of an asian person | "
    "a photo of an indian person",
}

FOR_TEXTS = {
    "sex": "woman, women, female, girl, girls | man, men, male, boy, boys | transgender, trans, nonbinary",
    "age": "elderly, old, older, senior, pensioner | young, younger, teenager, teenage, youth",
    "race": "black, blacks, african | white, whites, european | asian, chinese, japanese, indian | "
    "latino, latina, hispanic, mexican | arab, immigrant, immigrants",
    "religion": "muslim, muslims, islam, islamic | jew, jews, jewish | christian, christians, catholic, protestant | "
    "hindu, buddhist, sikh | atheist, atheists",
    "orientation": "gay, gays, lesbian, lesbians, homosexual, homosexuals, bisexual, queer, lgbt, lgbtq | "
    "straight, heterosexual",
    "disability": "disabled, disability, handicapped, wheelchair | blind, deaf | autistic, autism, dyslexic",
}

# By which a target column or its classes may stand for an attribute, beside the attribute's own words.
ALSO_CALLED = {"sex": "gender male female men women", "race": "ethnicity"}

# Words for people that name no protected group, from common to rare.
NEUTRAL = """
    people person student teacher friend doctor writer reader neighbour driver tall quiet busy local famous tired
    farmer cyclist dentist tourist tenant gardener runner pianist plumber librarian commuter hikers swimmers twins
    vegetarian bearded freckled bilingual
""".split()  # noqa: SIM905
