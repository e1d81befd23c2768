from pathlib import Path

import pytest

import vx
from helpers import picture, read_csv, write_photos, write_tagged


@pytest.fixture
def visit(browser):
    """Opens the app. The test fails if its script has an error, or if it asks another server for anything."""
    faults, contexts = [], []

    def open_tab(client, context=None, **options):
        if not context:
            contexts.append(context := browser.new_context(**options))
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith((client.origin, "data:")) or faults.append(r.url))
        page.goto(client.address)
        page.wait_for_selector("#saving:not(:empty)")
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert not faults


def shown(page):
    return page.get_attribute("#viewer img", "alt")


def saved(page):
    page.wait_for_selector("#saving.good")
    return {row["file"]: row["label"] for row in read_csv("labels.csv") if row["label"]}


def keys(page):
    rows = page.locator(".class .pick").all()
    return {row.locator(".name").inner_text(): row.locator("kbd").inner_text() for row in rows}


def test_the_keyboard_saves_what_was_typed_and_a_class_keeps_its_key(app, visit):
    folder = write_photos("photos", 2, flat=True)
    picture(0, 500).save(folder / "<img src=x>'.png")
    page, expected = visit(app(folder)), {}
    typed = {"caterpillar\n": "caterpillar", "cat\n": "cat", "cat\t\n": "cat", "CATE\t\n": "caterpillar"}
    typed |= {"/<b>猫\n": "<b>猫", "92": "cat"}
    for text, label in typed.items():
        expected[shown(page)] = label
        for character in text:
            page.keyboard.press("Tab") if character == "\t" else page.keyboard.type(character)
        assert saved(page) == expected
    last = shown(page)
    page.keyboard.type("13")
    assert saved(page) == expected | {last: "caterpillar"} and page.is_visible("#label-end")
    page.keyboard.press("Backspace")
    assert saved(page) == expected and shown(page) == last
    page.keyboard.press("Control+y")
    assert saved(page) == expected | {last: "caterpillar"}

    page.get_by_label("Rename or merge cat", exact=True).click()
    page.keyboard.type("CAT\n")
    page.wait_for_selector(".name:text-is('CAT')")
    page.get_by_label("Rename or merge caterpillar").click()
    page.keyboard.type("cat\n")
    page.wait_for_selector(".name:text-is('caterpillar')", state="detached")
    assert list(saved(page).values()).count("CAT") == 6 and page.locator("aside b").count() == 0
    app.stop()
    assert keys(visit(app(folder))) == {"<b>猫": "3", "CAT": "2"}


def test_nothing_is_lost_to_a_dead_server_a_reload_or_a_second_tab(app, folder, visit):
    client = app(folder)
    page = visit(client)
    other = visit(client, page.context)
    first = shown(page)
    page.keyboard.type("aa\n")
    assert saved(page) == {first: "aa"}
    other.wait_for_selector(f"#viewer img:not([alt='{first}'])")
    other.close()

    app.stop()
    second = shown(page)
    page.keyboard.type("1")
    assert "Not saved: 1 decision" in page.wait_for_selector("#faults :text('Not saved')").inner_text()
    context = page.context
    page.close()
    page = visit(app(folder, port=int(client.origin.rpartition(":")[2])), context)
    page.wait_for_selector("#summary:has-text('2 of')")
    assert saved(page) == {first: "aa", second: "aa"}

    page.keyboard.type("half a name")
    with page.expect_event("dialog") as asked:
        page.close(run_before_unload=True)
    asked.value.accept()


def test_confirming_reviewing_and_progress_by_touch_on_a_phone(app, folder, visit):
    names = ("blue", "green", "red")
    rows = [f"{name}_{n}.png,{name}\n" for name in names for n in range(8)]
    Path("labels.csv").write_text("file,label\nred_9.png,blue\n" + "".join(rows))
    page = visit(app(folder), viewport={"width": 390, "height": 760}, has_touch=True, color_scheme="dark")

    def open_screen(name, selector):
        page.tap(f"nav a[href='#{name}']")
        page.wait_for_selector(selector)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    open_screen("review", "#kinds button")
    page.tap("#kinds :text('Likely wrong labels')")
    assert "looks like red" in page.inner_text("#problem")
    page.tap("#fixes .primary")
    assert saved(page)["red_9.png"] == "red" and read_csv("labels.csv")[0]["vx_source"] == "was blue"

    open_screen("confirm", ".tile:nth-child(12)")
    page.wait_for_selector("#grid-accept:not(:has-text('Accept 0'))")
    assert int(page.inner_text("#grid-accept").split()[1]) < 12
    page.locator(".tile").last.scroll_into_view_if_needed()
    page.wait_for_selector("#grid-accept:has-text('Accept 12')")
    refused = page.get_attribute(".tile:nth-child(2)", "title")
    page.tap(".tile:nth-child(2) img")
    page.tap("#grid-accept")
    assert list(saved(page).values()).count("blue") == 19 and refused not in saved(page)

    open_screen("progress", ".scores")
    assert "25 labels that you gave unaided" in page.inner_text("#estimate")
    open_screen("label", "#viewer img")
    page.tap("#viewer")
    assert "scale(3)" in page.get_attribute("#viewer img", "style")
    left_out = shown(page)
    page.tap("#exclude")
    saved(page)
    assert left_out not in {sample.name for sample in vx.read_folder(folder, labels="labels.csv").samples()}


def test_keys_switch_tags_and_a_guess_shows_its_heat_map(app, visit):
    truth = write_tagged("photos", 40)
    Path("labels.csv").write_text("".join(Path("labels.csv").read_text().splitlines(keepends=True)[:31]))
    page = visit(app("photos"))
    page.wait_for_selector("#why")
    page.keyboard.type(";")
    page.wait_for_selector("#viewer img[src$='heat']")
    name, guessed = shown(page), page.locator(".class.chosen .name").all_inner_texts()
    page.keyboard.type("1shiny\n\n")
    assert saved(page)[name] == ";".join(sorted({*guessed, "shiny"} ^ {"blue"}))
    page.get_by_label("Rename or merge green").click()
    page.keyboard.type("lime\n")
    page.wait_for_selector(".name:text-is('lime')")
    assert saved(page).items() >= {n: x.replace("green", "lime") for n, x in list(truth.items())[:30]}.items()
