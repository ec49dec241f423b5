"""The HTML pages, in a real browser."""

import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from fairattn import train
from fairattn.runs.result import read_result
from tests import tiny
from tests.tiny_language import masked_lm_recipe

MARKUP = "=</td><img src=x onerror=alert(1)><i id=injected>$a_{"


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is neither on PATH nor named by CHROMIUM")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def visit(browser):
    """Opens a page, and checks that it stands alone, shows its pictures and fits a wide and a narrow screen."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def open_checked(path):
        requests.clear()
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert not complaints
        assert page.locator("#injected, script").count() == 0
        assert all(page.evaluate("[...document.images].map(image => image.naturalWidth)"))
        for width in (360, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield open_checked
    page.close()


def test_the_reports_bars_and_words_are_the_results(runs, visit):
    page, test = visit(runs / "text" / "report.html"), read_result(runs / "text").test
    cells = [cell for group in test["groups"] for cell in group["classes"]]
    errors = [1 - cell["accuracy"] for cell in cells]
    shares = "parts => parts.map(part => part.getBoundingClientRect().width / part.parentNode.clientWidth)"
    assert page.locator(".fill").evaluate_all(shares) == pytest.approx(errors, abs=0.002)
    spans = [cell["interval"][1] - cell["interval"][0] for cell in cells]
    assert page.locator(".whisker").evaluate_all(shares) == pytest.approx(spans, abs=0.002)
    assert f"is right {100 * test['accuracy']:.1f}% of the time" in page.inner_text("body")
    assert page.locator(".plots img").count() == 2


def test_a_verdicts_page_leads_with_it_and_shows_all_three_models_as_text(text_recipe, visit, tmp_path):
    rows = [[f"{text} {MARKUP}", f"{MARKUP}{y}", f"{MARKUP}{s}"] for text, y, s in tiny.review_rows(200, 0.8, 0)]
    path = tiny.write_csv(tmp_path / "rows.csv", [["text", "liked", "region"], *rows])
    changes = [f"data.root={path}", "method.name=auto", "method.group_rows=60", "train.max_steps=3"]
    recipe = tiny.changed(text_recipe, *changes)
    recipe["data"]["positive"] = f"{MARKUP}1"
    record = train(recipe, out=tmp_path / "run").record
    page = visit(tmp_path / "run" / "report.html")
    assert page.locator("p").first.inner_text().endswith(record["verdict"]["text"])
    for name in ("plain", "matched", "candidate"):
        table = pd.read_csv(tmp_path / "run" / f"predictions{f'-{name}' * (name != record['shipped'])}.csv")
        errors = (table.label != table.prediction).groupby([table.region, table.label]).agg(["sum", "mean"])
        expected = [f"{count} ({share:.1%})" for count, share in errors.itertuples(index=False)]
        assert page.locator(f".errors.{name} b").all_inner_texts() == expected
    assert page.inner_text(".found").count(f"guessed region={MARKUP}") == 4


def test_examples_appear_only_on_request(runs, visit, cli, tmp_path):
    texts = [line.split(",")[0] for path in (runs / "reviews").iterdir() for line in path.read_text().splitlines()[1:]]
    assert not any(text in (runs / "text" / "report.html").read_text() for text in texts)
    assert "image/png" not in (runs / "timm" / "report.html").read_text()
    for name in ("text", "timm"):
        assert cli("report", runs / name, "--examples", 2, "--out", tmp_path / f"{name}.html")[0] == 0
    shown = visit(tmp_path / "text.html").locator(".examples li").all_inner_texts()
    assert len(shown) >= 4
    assert all(line.split(" (")[0] in texts for line in shown)
    assert visit(tmp_path / "timm.html").locator(".gallery img").count() >= 4


def test_users_text_stays_text(text_recipe, visit, cli, tmp_path):
    rows = [[f"{text} {MARKUP}", f"{MARKUP}{y}", f"{MARKUP}{s}"] for text, y, s in tiny.review_rows(120, 0.8, 0)]
    path = tiny.write_csv(tmp_path / "rows.csv", [["text", f"{MARKUP}y", f"{MARKUP}s"], *rows])
    text_recipe["data"] |= {"root": str(path), "target": f"{MARKUP}y", "sensitive": [f"{MARKUP}s"]}
    run = train(text_recipe, out=tmp_path / "runs" / "erm").path
    train(tiny.changed(text_recipe, "method.name=poe"), out=tmp_path / "runs" / "poe")
    cli("report", run, "--examples", 3)
    cli("leaderboard", run.parent)
    cli("explain", run, path, "--out", tmp_path / "explanation.html")
    for page in (run / "report.html", run.parent / "leaderboard.html", tmp_path / "explanation.html"):
        assert MARKUP in visit(page).inner_text("body")
    for table in (run / "predictions.csv", run.with_name("poe") / "inferred-groups.csv"):
        assert ",'=" in table.read_text()
        assert ",=" not in table.read_text()


def test_the_leaderboard_has_a_row_for_each_recipe_and_two_plots(runs, visit, cli, tmp_path):
    cli("leaderboard", runs, "--out", tmp_path)
    page = visit(tmp_path / "leaderboard.html")
    assert page.locator(".plots img").count() == 2 * page.locator("h2").count() == 4
    assert (
        f"{100 * read_result(runs / 'text').test['accuracy']:.1f}"
        in page.locator("tr", has_text="poe").first.inner_text()
    )


def test_an_explanation_sets_two_runs_side_by_side_with_their_top_tokens(runs, visit, cli, tmp_path):
    out, plain = tmp_path / "page.html", shutil.copytree(runs / "plain-text", tmp_path / ("a name that wraps " * 8))
    cli("explain", runs / "text", "the film was good", "--against", plain, "--out", out)
    panels = visit(out).locator(".tokens").all()
    assert [panel.locator("span").count() for panel in panels] == [6, 6]
    assert panels[0].bounding_box()["y"] == panels[1].bounding_box()["y"]
    for panel in panels:
        weights = panel.locator("span").evaluate_all("all => all.map(one => [parseFloat(one.title), one.className])")
        assert [kind for _, kind in sorted(weights, reverse=True)] == ["top", "top", "", "", "", ""]

    cli("explain", runs / "timm", runs / "pictures" / "dark" / "0.png", "--against", runs / "dino", "--out", out)
    assert [panel.locator("span").count() for panel in visit(out).locator(".heat").all()] == [16, 4]


def test_the_other_tasks_reports(visit, tmp_path):
    pictures = tiny.write_pictures(tmp_path / "pictures", 150)
    tiny.write_csv(
        pictures / "metadata.csv", [["file_name", "site"], *([f"{n}.png", [MARKUP, "b"][n % 2]] for n in range(150))]
    )
    drawn = train(tiny.changed(tiny.vae_recipe(pictures), "data.target=site"), out=tmp_path / "vae")
    text = visit(drawn.path / "report.html").inner_text("body")
    assert MARKUP in text
    assert f"{drawn.test['generations'][1]['loss']:.4g}" in text
    tuned = train(masked_lm_recipe(tmp_path), out=tmp_path / "tuned")
    assert f"to {tuned.test['after']['loss']:.4g}." in visit(tuned.path / "report.html").inner_text("body")
