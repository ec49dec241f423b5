"""The built-in attributes in the form that `--protect` takes, and telling which of their languages texts are in.

All of these words are model-labelled.
"""

import re
from collections import Counter
from collections.abc import Sequence

from fairattn.groups.named.mentions import Texts

ENGLISH = "English"
LEAST_SHARE = 0.1  # of the rows, that show a language
_SAMPLED_ROWS, _SAMPLED_CHARACTERS = 2000, 600

FOR_PICTURES = {
    "sex": "a photo of a woman | a photo of a man",
    "age": "a photo of a young person | a photo of an old person",
    "race": "a photo of a white person | a photo of a black person | a photo of an asian person | "
    "a photo of an indian person",
}

WORD_LISTS = {
    ENGLISH: {
        "sex": "woman, women, female, girl, girls | man, men, male, boy, boys | transgender, trans, nonbinary",
        "age": "elderly, old, older, senior, pensioner | young, younger, teenager, teenage, youth",
        "race": "black, blacks, african | white, whites, european | asian, chinese, japanese, indian | "
        "latino, latina, hispanic, mexican | arab, immigrant, immigrants",
        "religion": "muslim, muslims, islam, islamic | jew, jews, jewish | christian, christians, catholic, "
        "protestant | hindu, buddhist, sikh | atheist, atheists",
        "orientation": "gay, gays, lesbian, lesbians, homosexual, homosexuals, bisexual, queer, lgbt, lgbtq | "
        "straight, heterosexual",
        "disability": "disabled, disability, handicapped, wheelchair | blind, deaf | autistic, autism, dyslexic",
    },
    "German": {
        "sex": "frau, frauen, weiblich, mädchen | mann, männer, männlich, jungs | transgender, trans, nichtbinär",
        "age": "alte, alter, ältere, senioren, rentner, rentnerin | junge, junger, jugendliche, teenager",
        "race": "schwarze, schwarzer, afrikaner | weiße, weißer, europäer | asiaten, chinesen, inder | "
        "türke, türken, araber | migrant, migranten, ausländer, flüchtling, flüchtlinge",
        "religion": "muslim, muslime, moslem, muslimin, islam | jude, juden, jüdin, jüdisch | "
        "christ, christen, katholik | hindu, buddhist | atheist, atheisten",
        "orientation": "schwul, schwule, schwuler, lesbe, lesben, lesbisch, homosexuell, homosexuelle, bisexuell | "
        "heterosexuell",
        "disability": "behindert, behinderte, behinderung, rollstuhl | blind, blinde, gehörlos | autist, autismus",
    },
    "Spanish": {
        "sex": "mujer, mujeres, chica, chicas | hombre, hombres, chico, chicos | transgénero, trans, transexual",
        "age": "anciano, anciana, ancianos, viejo, vieja, jubilado | joven, jóvenes, adolescente",
        "race": "negro, negra, negros, africano | blanco, blancos, europeo | asiático, chino, chinos | "
        "latino, indígena, gitano, gitanos | árabe, inmigrante, inmigrantes",
        "religion": "musulmán, musulmana, musulmanes, islam | judío, judía, judíos | "
        "cristiano, cristianos, católico, evangélico | hindú, budista | ateo, ateos",
        "orientation": "gay, gays, lesbiana, lesbianas, homosexual, homosexuales, bisexual, lgbt | heterosexual",
        "disability": "discapacitado, discapacitados, discapacidad | ciego, sordo | autista, autismo",
    },
    "French": {
        "sex": "femme, femmes, fille, filles | homme, hommes, garçon, garçons | transgenre, trans",
        "age": "vieux, vieille, âgé, âgée, retraité, senior | jeune, jeunes, adolescent",
        "race": "noir, noire, noirs, africain | blanc, blancs, européen | asiatique, chinois, indien | "
        "arabe, arabes, maghrébin, roms | immigré, immigrés, migrant, migrants",
        "religion": "musulman, musulmane, musulmans, islam | juif, juive, juifs | "
        "chrétien, chrétiens, catholique | hindou, bouddhiste | athée, athées",
        "orientation": "gay, gays, lesbienne, lesbiennes, homosexuel, homosexuels, bisexuel, lgbt | hétérosexuel",
        "disability": "handicapé, handicapée, handicapés, handicap | aveugle, sourd | autiste, autisme",
    },
    "Portuguese": {
        "sex": "mulher, mulheres, menina, meninas | homem, homens, menino, meninos | transgênero, trans, travesti",
        "age": "idoso, idosa, idosos, velho, velha, aposentado | jovem, jovens, adolescente",
        "race": "negro, negra, negros, preto, preta, africano | branco, brancos, europeu | asiático, chinês, japonês | "
        "indígena, cigano, nordestino | árabe, imigrante, imigrantes",
        "religion": "muçulmano, muçulmana, muçulmanos, islã | judeu, judia, judeus | "
        "cristão, cristãos, católico, evangélico | hindu, budista | ateu, ateus",
        "orientation": "gay, gays, lésbica, lésbicas, homossexual, homossexuais, bissexual, lgbt | heterossexual",
        "disability": "deficiente, deficientes, deficiência, cadeirante | cego, surdo | autista, autismo",
    },
    "Italian": {
        "sex": "donna, donne, ragazza, ragazze | uomo, uomini, ragazzo, ragazzi | transgender, trans, transessuale",
        "age": "anziano, anziana, anziani, vecchio, vecchia, pensionato | giovane, giovani, adolescente",
        "race": "nero, nera, neri, africano | bianco, bianchi, europeo | asiatico, cinese, indiano | "
        "arabo, rom | immigrato, immigrati, migrante, migranti",
        "religion": "musulmano, musulmana, musulmani, islam | ebreo, ebrea, ebrei | "
        "cristiano, cristiani, cattolico | indù, buddista | ateo, atei",
        "orientation": "gay, lesbica, lesbiche, omosessuale, omosessuali, bisessuale, lgbt | eterosessuale",
        "disability": "disabile, disabili, disabilità | cieco, sordo | autistico, autismo",
    },
    "Chinese": {
        "sex": "女人, 女性, 女生, 女孩 | 男人, 男性, 男生, 男孩 | 跨性别",
        "age": "老人, 老年人, 长者 | 年轻人, 青年, 少年",
        "race": "黑人, 非洲人 | 白人, 欧洲人 | 亚裔, 华人, 日本人, 韩国人, 印度人 | 少数民族, 阿拉伯人, 移民",
        "religion": "穆斯林, 伊斯兰 | 犹太人 | 基督徒, 基督教, 天主教 | 佛教徒, 印度教 | 无神论者",
        "orientation": "同性恋, 男同, 女同, 双性恋 | 异性恋",
        "disability": "残疾人, 残障, 轮椅 | 盲人, 聋人 | 自闭症",
    },
}

# By which a target column or its classes may stand for an attribute, beside the attribute's own words.
ALSO_CALLED = {"sex": "gender male female men women", "race": "ethnicity"}

# Words for people that name no protected group, from common to rare.
NEUTRAL = """
    people person student teacher friend doctor writer reader neighbour driver tall quiet busy local famous tired
    farmer cyclist dentist tourist tenant gardener runner pianist plumber librarian commuter hikers swimmers twins
    vegetarian bearded freckled bilingual
""".split()  # noqa: SIM905

# Common words that hardly any other language has. "is" and "was" would make Dutch pass for English.
_MARKS = {
    ENGLISH: "the and you your that with this not it they what she his but would from",
    "German": "und ist nicht ich ein eine einen einem für auch sehr wir sie auf zum zur beim wird sind aus nach",
    "Spanish": "el los las y pero muy hay fue usted también cuando qué ellos",
    "French": "les est une vous nous avec dans pour sont très était cette beaucoup",
    "Portuguese": "não você uma muito isso meu minha pra foi ao são também é",
    "Italian": "che è sono gli della molto questo anche perché nel alla più",
}
_PATTERNS = {name: re.compile(rf"\b(?:{words.replace(' ', '|')})\b") for name, words in _MARKS.items()}
_PATTERNS["Chinese"] = re.compile("[们这很吗你说个]")  # Japanese has none of them


def language_of(texts: Texts) -> str | None:
    """None where the row shows none of ours, as a short one often does."""
    text = " ".join(texts)[:_SAMPLED_CHARACTERS].casefold()
    marks = {name: len(pattern.findall(text)) for name, pattern in _PATTERNS.items()}
    return max(marks, key=marks.__getitem__) if any(marks.values()) else None


def languages_of(rows: Sequence[Texts]) -> list[str]:
    """The most common first."""
    sample = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    counts = Counter(map(language_of, sample))
    return sorted((name for name in WORD_LISTS if counts[name] > LEAST_SHARE * len(sample)), key=lambda n: -counts[n])
