"""The page, in a real browser."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from captioner.labels.ownership import machine_labelled
from tests.labels.people import flags, rows, shown, write
from tests.outputs.fake_captioner import paint
from tests.review.browsing import card, focused, names, press, rewrite, settle

PICTURES = RED, GREEN, BLUE, BLACK = ["red.png", "green.png", "blue.png", "black.png"]
BOTH = {"output": "c.csv", "sidecar": "xmp"}


@pytest.fixture
def captioned(caption):
    for name in PICTURES:
        paint(name, name.removesuffix(".png"))
    caption(".", *flags("c.csv", "xmp"), "--n-best", "3", "--keywords", "2")
    return shown("c.csv")


def on_disk():
    assert shown("c.csv") == shown("xmp")
    return shown("c.csv")


def test_the_whole_job_is_done_from_the_keyboard(captioned, review):
    write("c.csv", GREEN, "Mine"), paint("new.png", "gray")
    page = review(**BOTH)
    assert names(page) == ["new.png", BLUE, BLACK, RED, GREEN]
    expect(page.locator("#left")).to_have_text("4 of 5 left to do")
    press(page, "Enter"), rewrite(page, "sks, a wall"), press(page, "Enter")
    assert on_disk()["new.png"] == "sks, a wall"
    press(page, "Enter")  # blue is approved as it is
    rewrite(page, "dropped"), press(page, "Escape", "3", "j", "t")
    page.keyboard.insert_text("barn, RED,")
    press(page, "Enter", "Shift+Tab", "Enter")
    assert on_disk() == captioned | {"new.png": "sks, a wall", GREEN: "Mine", BLACK: "Guess 2."}
    assert {x["file_name"]: x["keywords"] for x in rows("c.csv")}[RED] == "barn, red"
    assert machine_labelled(Path("c.csv"), PICTURES) == {RED}
    press(page, "a")
    expect(page.locator("#left")).to_have_text("All done")
    expect(page.get_by_role("status").last).to_have_text("Approved red.png.")

    press(page, "u", "u", "u", "ControlOrMeta+z")
    assert on_disk()[BLACK] == captioned[BLACK]
    assert {x["file_name"]: x["keywords"] for x in rows("c.csv")}[RED] == "red, square"
    expect(focused(page)).to_have_text(BLACK)
    press(page, "Shift+U")
    expect(page.get_by_label(f"Caption of {BLACK}")).to_have_value("Guess 2.")
    press(page, "w")
    assert machine_labelled(Path("c.csv"), PICTURES) == {RED, BLACK}
    press(page, "v")
    expect(page.get_by_role("dialog").get_by_role("img")).to_have_js_property("naturalWidth", 16)


def test_filters_narrow_the_list_and_a_replacement_is_previewed(captioned, review):
    page = review(**BOTH)
    count = page.locator("#count")
    page.get_by_label("Kind", exact=True).select_option("drawing")
    expect(count).to_have_text("1 of 4 pictures")
    assert names(page) == [BLACK]
    page.get_by_label("Kind", exact=True).select_option("")
    page.get_by_label("State", exact=True).select_option("unchecked")
    page.get_by_label("Filter by words").fill("SQUARE -black")
    press(page, "Enter")
    assert names(page) == [GREEN, RED]

    press(page, "r")
    page.keyboard.insert_text("thing"), press(page, "Tab"), page.keyboard.insert_text("$1 \\1")
    expect(page.locator("#replace ins")).to_have_text(["$1 \\1"] * 4)
    page.get_by_label("Only in what the filter leaves").check()
    expect(page.locator("#replace del")).to_have_text(["thing"] * 2)
    assert on_disk() == captioned
    page.get_by_label("Replace with").press("Enter"), settle(page)
    assert on_disk() == captioned | {RED: "A red $1 \\1.", GREEN: "A green $1 \\1."}
    expect(page.get_by_label(f"Caption of {RED}")).to_have_value("A red $1 \\1.")
    page.get_by_role("button", name="Undo").click(), settle(page)
    assert on_disk() == captioned


def test_an_edit_made_meanwhile_stays_and_so_does_what_was_typed(captioned, review):
    page = review(**BOTH)
    press(page, "Enter"), rewrite(page, "Mine")
    write("xmp", BLUE, "Theirs"), write("c.csv", RED, "From a sheet")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.get_by_label(f"Caption of {RED}")).to_have_value("From a sheet")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_contain_text("changed meanwhile, to 'Theirs'")
    field = page.get_by_label(f"Caption of {BLUE}")
    field.focus(), press(page, "Tab")
    assert (on_disk()[BLUE], field.input_value()) == ("Theirs", "Mine")
    field.press("Enter"), settle(page)
    assert on_disk()[BLUE] == "Mine"
    expect(page.locator("#trouble")).to_be_empty()

    write("xmp", GREEN, "One"), write("c.csv", GREEN, "Two")
    page.reload()
    expect(focused(page)).to_have_text(GREEN)
    card(page, GREEN).get_by_role("button", name="One").click(), settle(page)
    assert on_disk()[GREEN] == "One"


def test_on_a_phone_markup_stays_text_and_every_control_has_a_name(caption, review):
    markup = '<img src=x onerror="alert(1)">' + "long" * 30
    name = "é #1 50%.png" if os.name == "nt" else '<b>"é" #1 50%.png'
    paint(name)
    caption(".", "-o", "c.jsonl", "--prefix", markup, "--n-best", "2")
    page = review(output="c.jsonl")
    page.set_viewport_size({"width": 320, "height": 640})
    page.get_by_label("Add keywords").fill(markup)
    page.get_by_role("textbox", name="Caption of").fill("Left by a tap")
    page.get_by_role("heading", name="Review").click(), settle(page)
    [row] = rows("c.jsonl")
    assert (row["text"], row["keywords"]) == ("Left by a tap", [markup])
    assert names(page) == [name]
    page.evaluate("document.body.style.minHeight = '2000px', scrollTo(0, 1000)")
    expect(page.get_by_role("button", name="Undo")).to_be_in_viewport()
    assert page.locator("article img, article b").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    lines = [line.strip(" -'") for line in page.locator("body").aria_snapshot().splitlines()]
    roles = ("button", "textbox", "searchbox", "combobox", "progressbar", "article", "feed")
    controls = [line for line in lines if line.startswith(roles)]
    assert len(controls) > 12
    assert [line for line in controls if not line.partition(" ")[2].startswith('"')] == []


def test_a_long_list_has_few_cards_and_scrolls_without_a_jump(caption, review):
    paint("0000.png")
    for number in range(1, 2000):
        os.link("0000.png", f"{number:04}.png")
    page = review(sidecar="txt")
    press(page, "Enter"), rewrite(page, "Typed, then scrolled away")
    slips = page.evaluate("""async () => {
      const slips = [];
      for (const step of [...Array(12).fill(500), ...Array(6).fill(-500)]) {
        scrollBy(0, step);
        const seen = [...document.querySelectorAll("article")]
          .find(card => card.getBoundingClientRect().top > 0);
        const top = seen?.getBoundingClientRect().top;
        await new Promise(done => setTimeout(done, 60));
        if (seen) slips.push(Math.abs(seen.getBoundingClientRect().top - top));
      }
      return slips;
    }""")
    assert max(slips) < 2
    page.evaluate("scrollTo(0, document.documentElement.scrollHeight / 2)")
    expect(card(page, "1001.png")).to_be_attached()
    settle(page)
    assert shown("txt") == {"0000.png": "Typed, then scrolled away"}
    press(page, "End")
    expect(focused(page)).to_have_text("1999.png")
    expect(card(page, "1999.png")).to_be_in_viewport()
    assert names(page) == sorted(names(page))
    assert len(names(page)) < 50
    press(page, "Home")
    expect(card(page, "0000.png")).to_be_in_viewport()
