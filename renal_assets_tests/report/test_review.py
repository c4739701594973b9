"""Edits in Chromium, on the real server. The tests share one study, and run in order."""

import json
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from sklearn.metrics import cohen_kappa_score

from renal_assets.report.biopsy_pages import slide_key
from renal_assets_tests.defs.served import serving
from renal_assets_tests.report.browser import chromium
from renal_assets_tests.support import (
    PLAIN_REPORT,
    SETTINGS,
    EventLog,
    measures,
    new_study,
    put_annotated,
    renal,
    rows,
    statuses,
)

RESCORED = "have taken in every edit"


@pytest.fixture(scope="module")
def bench(fitted_study, tmp_path_factory):
    study = tmp_path_factory.mktemp("review") / "it's a [study]"
    shutil.copytree(fitted_study, study, symlinks=True)
    settings = SETTINGS.replace("['words']", "['words', 'morphometry']")
    new_study(study, f"{settings}[review]\nper_cluster = 2\n", PLAIN_REPORT)
    put_annotated(study, "own", 5)
    assert renal("run", study) == 0
    with chromium() as browser, ExitStack() as server:
        browser.set_default_timeout(120_000)
        ui = server.enter_context(serving(study))
        yield SimpleNamespace(study=study, browser=browser, server=server, ui=ui)


def tab(bench, path, who="First reviewer"):
    page = bench.browser.new_page()
    page.goto(f"http://127.0.0.1:{bench.ui.port}/report/{path}")
    page.fill("[name=who]", who)
    page.locator("[name=who]").blur()
    return page


def slide_tab(bench, slide):
    pages = (bench.study / "results" / "report").glob("biopsies/*")
    [name] = (path.name for path in pages if slide_key(slide) in path.read_text())
    page = tab(bench, f"biopsies/{name}")
    page.wait_for_selector("[data-part=progress]:not(:empty)")
    return page


def saved(page, action):
    expect(page.locator("[role=status]", has_text="Saved")).to_contain_text(action, timeout=60_000)


def middle(page):
    page.locator(".stage").scroll_into_view_if_needed()
    box = page.locator(".stage").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_each_correction_reaches_the_scores_of_its_slide_alone(bench):
    study, brought = bench.study, (bench.study / "annotations" / "own.geojson").read_bytes()
    before, events = {name: measures(study, name) for name in ("own", "a", "b")}, EventLog(study)
    gallery, late, drawn = (slide_tab(bench, name) for name in ("own", "own", "a"))
    gallery.click("[data-action=start]")
    for key in "xxsu":
        gallery.keyboard.press(key)
    saved(gallery, "rejected")
    late.click("[data-action=reviewed]")
    expect(late.locator(".problem")).to_contain_text("changed")
    expect(late.locator("[data-part=gallery] .other")).to_have_count(2)
    late.close()
    gallery.locator("[data-part=gallery] button").nth(2).click()
    for key in "ssaooo":
        gallery.keyboard.press(key)
    gallery.click("[data-action=reviewed]")
    saved(gallery, "marked as reviewed")
    sclerosed = gallery.locator("[data-part=gallery] .sclerosed_glomerulus").count()

    x, y = middle(drawn)
    drawn.select_option("[name=tool]", "sclerosed_glomerulus")
    drawn.mouse.click(x - 120, y)
    saved(drawn, "added")
    for tool, reach, brush in (("medulla", 60, "45"), ("cortex", 8, "10")):
        drawn.fill("[name=brush]", brush)
        drawn.select_option("[name=tool]", tool)
        x, y = middle(drawn)
        drawn.mouse.move(x + 120, y - reach)
        drawn.mouse.down()
        drawn.mouse.move(x + 120, y + reach, steps=5)
        drawn.mouse.up()
        saved(drawn, f"painted {tool}")

    for page in (gallery, drawn):
        page.wait_for_selector(f"text={RESCORED}")
    own, a = measures(study, "own"), measures(study, "a")
    assert (before["own"]["glomerulus_count"], own["glomerulus_count"]) == (8, 6)
    assert own["sclerosed_share"] == pytest.approx(sclerosed / 6)
    assert sclerosed in (2, 3)
    assert gallery.inner_text("[data-feature=glomerulus_count]").startswith("6 ")
    assert a["glomerulus_count"] == before["a"]["glomerulus_count"] + 1
    assert a["word_01"] != before["a"]["word_01"]
    assert 0.5 < a["cortex_area"] / before["a"]["cortex_area"] < 0.95
    assert measures(study, "b") == before["b"]
    assert {slide for _, slide in events.new_for_slides()} == {"own", "a"}
    assert rows(study, "SELECT slide_id, reviewed_by FROM slides WHERE reviewed_by NOTNULL") == [
        ("own", "First reviewer")
    ]
    assert (study / "annotations" / "own.geojson").read_bytes() == brought
    kept = json.loads((study / "review" / "own.geojson").read_text())["features"]
    assert {"Glomerulus", "Complete"} <= {f["properties"]["classification"]["name"] for f in kept}
    gallery.close()

    drawn.select_option("[name=tool]", "similar")
    drawn.mouse.click(*middle(drawn))
    expect(drawn.locator("[data-part=similar] a").nth(1)).to_be_visible(timeout=60_000)
    others = drawn.locator("[data-part=similar] span").all_inner_texts()[1:]
    assert {text.partition(",")[0] for text in others} <= {"b", "c", "own"}
    drawn.close()


def test_an_exclusion_a_name_and_two_raters_reach_the_tables(bench):
    study, given = bench.study, {}
    [(model,)] = rows(study, "SELECT model_id FROM features WHERE feature = 'word_01'")
    for who, keys in (("First rater", "11223344"), ("Second rater", "12123123")):
        page = tab(bench, f"rate.html#{model}", who)
        if not given:
            page.click("[data-part=start]")
        for done, key in enumerate(keys):
            expect(page.locator("[data-part=progress]")).to_contain_text(f"{done} of 8")
            page.locator("[data-part=image]").evaluate("image => image.decode()")
            given[who, page.get_attribute("[data-part=image]", "src")] = key
            page.keyboard.press(key)
        expect(page.locator("[data-part=progress]")).to_contain_text("That is all")
        assert "Word" not in page.inner_text("main")
        page.close()
    [path] = (study / "results" / "report").glob("features/*-word_02.html")
    page = tab(bench, f"features/{path.name}")
    page.fill("[name=name]", "<b>折れ目")
    page.check("[name=artefact]")
    page.click("text=Save")
    saved(page, "First reviewer")
    page.close()
    page = slide_tab(bench, "c")
    page.fill("[name=reason]", "Out of focus")
    page.click("[data-action=exclude]")
    saved(page, "excluded")
    page.wait_for_selector(f"text={RESCORED}")
    page.close()

    assert (statuses(study)["c"], measures(study, "c")) == ("excluded", {})
    assert "word_02" not in measures(study, "b")
    assert rows(study, "SELECT name FROM features WHERE feature = 'word_02'") == [("<b>折れ目",)]
    bench.ui.wait_for(lambda: rows(study, "FROM rater_agreement WHERE n_images = 8"))
    labels = [label for _, label in sorted(given.items())]
    assert rows(study, "SELECT kappa FROM rater_agreement")[0] == (
        pytest.approx(cohen_kappa_score(labels[:8], labels[8:])),
    )


def test_edits_outlive_the_server_and_can_then_be_undone(bench):
    bench.server.close()
    bench.ui = bench.server.enter_context(serving(bench.study))
    page = slide_tab(bench, "own")
    expect(page.locator("[data-part=progress]")).to_contain_text("Reviewed by First reviewer")
    page = slide_tab(bench, "c")
    expect(page.locator("[data-part=progress]")).to_contain_text("Excluded: Out of focus")
    page.click("[data-action=undo]")
    expect(page.locator("[data-part=progress]")).not_to_contain_text("Excluded", timeout=60_000)
    page.wait_for_selector(f"text={RESCORED}")
    page.click("text=Reload")
    expect(page.locator("[data-part=progress]")).to_contain_text("decided", timeout=60_000)
    assert statuses(bench.study)["c"] == "ok"
    address = f"http://127.0.0.1:{bench.ui.port}/report/api/slides/"
    edit = {"who": "First reviewer", "version": "", "action": "exclude", "reason": "x" * 200_000}
    assert "limited to" in page.request.post(address + slide_key("b"), data=edit).text()
    assert page.request.post(f"{address}b", data=edit | {"reason": "x"}).status == 404
