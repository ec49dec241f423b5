"""What mkdocs needs to build the site from pages that are written to be read in the repository."""

import html
import logging
import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
SOURCES = (
    "*.md",
    "CITATION.cff",
    "docs/**/*.md",
    "docs/images/*",
    "docs/_site/*.css",
    "examples/*",
    "benchmarks/*/*.md",
)
FORMULA = re.compile(r'<(span|div) class="arithmatex">(.*?)</\1>', re.DOTALL)


def on_files(files: Files, config: Any) -> Files:
    """The site has the repository's layout, so that one link serves both."""
    of_the_theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(path.relative_to(ROOT).as_posix() for pattern in SOURCES for path in ROOT.glob(pattern))
    return Files(of_the_theme + [File(path, str(ROOT), config.site_dir, config.use_directory_urls) for path in paths])


def on_page_content(content: str, **_: Any) -> str:
    """Formulas become MathML, which a browser draws without a script."""

    def as_mathml(formula: re.Match[str]) -> str:
        mathml = convert(html.unescape(formula[2]).strip(), display="block" if formula[1] == "div" else "inline")
        if "\\" in mathml:
            logging.getLogger("mkdocs").warning("A formula has a command that is not known: %s", formula[2])
        return mathml

    return FORMULA.sub(as_mathml, content)
