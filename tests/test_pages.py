"""The pages, in real Chromium, against real Kafka, Redis, a worker and the gateway."""

import asyncio
import csv
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import redis
from axe_playwright_python.sync_playwright import Axe
from browsing import CHROMIUM, chromium, expect
from clients import ehr_client, until
from helpers import at, protocall, write_table
from serving import local_site

from protocall.domain.chain import Offer, Promoted, Promotions, Verdict
from protocall.streams.cluster import Outgoing, connect
from protocall.streams.events import Event
from protocall.streams.topics import Topic

pytestmark = [
    pytest.mark.browser,
    pytest.mark.stack,
    pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH"),
]
MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'
COLON = {"reason": "incomplete colonoscopy, polyp screening", "procedure": "CT ABDOMEN"}
PE = {"reason": "rule out pulmonary embolism", "procedure": "CT CHEST W CONTRAST", "modality": "CT"}


@pytest.fixture
def site(live, services, start, history):
    protocall("import", write_table("history.csv", history))
    worker, gateway = services.start("worker"), start()
    base, token = str(gateway.http.base_url), Path(".protocall/token").read_text()
    troubles = []
    # Playwright keeps an event loop in this thread, so the Kafka client gets another.
    with ThreadPoolExecutor(1) as thread, ExitStack() as exits:
        client = ehr_client(live)
        ehr = thread.submit(client.__enter__).result()
        exits.callback(lambda: thread.submit(client.__exit__, None, None, None).result())
        browser = exits.enter_context(chromium())

        def visitor(**options):
            page = browser.new_context(base_url=base, **options).new_page()
            page.on("pageerror", lambda error: troubles.append(error))
            page.on("request", lambda r: "//127.0.0.1:" in r.url or troubles.append(r.url))
            return page

        def reviewer(name="first", **options):
            page = visitor(**options)
            page.goto("/")
            page.get_by_label("Token").fill(token)
            page.get_by_label("Your name").fill(name)
            page.keyboard.press("Enter")
            expect(page.locator("#tally")).to_contain_text("open")
            return page

        def order(order_id, **fields):
            thread.submit(ehr.send, "orders", {"order_id": order_id, **fields}).result()
            return until(lambda: suggestion(order_id))

        def suggestion(order_id):
            response = gateway.http.get(f"/api/orders/{order_id}")
            return response.is_success and response.json()

        yield SimpleNamespace(**locals())
    assert troubles == []


def rows(page):
    return page.locator("#list [role=option]")


def choose(page, typed):
    page.keyboard.type(typed)
    page.keyboard.press("Enter")


def test_a_correction_by_keyboard_changes_the_next_suggestion_and_undo_takes_it_back(site):
    page = site.visitor()
    page.goto(f"/login?token={site.token}")
    assert "token" not in page.url
    expect(page.locator("#detail")).to_contain_text("Nothing is waiting")
    before = site.order("A", **COLON)
    site.order("B", **COLON)
    site.order("other", **PE)
    expect(rows(page)).to_have_count(3)
    choose(page, "virtual colon 3D")
    expect(page.locator("#picker-options")).to_contain_text("again")
    page.keyboard.press("Enter")
    expect(page.locator("#detail")).to_contain_text("Updated from a recent decision")
    expect(page.locator("#detail .first")).to_contain_text("virtual colon 3D")
    expect(page.locator("#detail tr").first).to_contain_text("local")
    expect(page.locator("#detail tr mark").first).to_have_text("incomplete")
    assert site.suggestion("other")["revision"] == 1
    assert site.order("later", **COLON)["protocol"] == "virtual colon 3D"

    page.keyboard.press("Control+z")
    expect(page.locator("#last")).to_have_text("Retracted A.")
    for order_id in "AB":
        until(lambda i=order_id: site.suggestion(i)["candidates"] == before["candidates"])
    expect(rows(page).first).not_to_contain_text("Confirmed")

    page.wait_for_timeout(800)
    page.keyboard.press("!")
    page.keyboard.press("2")
    until(lambda: site.suggestion("A")["status"] == "confirmed")
    assert site.suggestion("A")["protocol"] == before["candidates"][1]["protocol"]
    assert site.order("last", **COLON)["candidates"] == before["candidates"]


def test_nobody_confirms_what_they_did_not_see(site):
    for order_id in ("collides", "changes", "goes"):
        site.order(order_id, **PE)
    first, second = site.reviewer("first"), site.reviewer("second")
    expect(rows(second)).to_have_count(3)
    # The second reviewer is still choosing when the first is done.
    second.keyboard.type("head unenh")
    first.keyboard.press("Enter")
    expect(rows(second).first).to_contain_text("Confirmed by first")
    second.keyboard.press("Enter")
    expect(second.get_by_role("alert")).to_contain_text("first has confirmed it")
    assert site.suggestion("collides")["protocol"] == "CT pulmonary angiogram"

    site.order("changes", action="update", **PE, patient={"contrast_allergy": True})
    expect(first.locator("#detail")).to_contain_text("This order has changed")
    first.keyboard.press("Enter")
    expect(first.locator("#last")).to_contain_text("Read it")
    assert site.suggestion("changes")["status"] == "review"
    first.keyboard.press("Space")
    first.wait_for_timeout(800)
    first.keyboard.press("Enter")
    until(lambda: site.suggestion("changes")["status"] == "confirmed")

    first.keyboard.type("head unenh")
    site.order("goes", action="cancel")
    expect(rows(first).nth(2)).to_contain_text("Cancelled")
    first.keyboard.press("Enter")
    expect(first.get_by_role("alert")).to_contain_text("cancelled")


def test_urgent_orders_come_first_but_move_no_row_under_the_cursor(site):
    for number in range(3):
        site.order(f"r{number}", reason=f"routine {number}", modality="MRI")
    page = site.reviewer()
    rows(page).nth(2).hover()
    site.order("s", reason="stroke", priority="STAT", modality="CT", patient={"pregnant": True})
    expect(rows(page)).to_contain_text(["routine 0", "routine 1", "routine 2", "stroke"])
    expect(page.locator("#tidy")).to_contain_text("An urgent order is waiting")
    page.mouse.move(0, 0)
    expect(rows(page)).to_contain_text(["routine 0", "stroke", "routine 1", "routine 2"])
    page.keyboard.press(".")
    expect(rows(page).first).to_contain_text("stroke")
    page.get_by_label("Holds").select_option("Held")
    expect(rows(page)).to_have_count(1)
    page.get_by_label("Holds").select_option("Held or not")
    page.get_by_label("Modality").select_option("MR")
    expect(rows(page)).to_have_count(3)
    page.get_by_label("Search orders").fill("ROUTINE r1")
    expect(rows(page)).to_have_count(1)


def test_sure_orders_are_accepted_together_but_never_held_ones(site, history):
    known = next(each for each in history if each.protocol == "CT pulmonary angiogram")
    text = {"reason": known.reason, "procedure": known.procedure}
    sure = [site.order(name, **text) for name in "ab"]
    held = site.order("held", **text, patient={"egfr": 12})
    page = site.reviewer()
    both = [{name: e[name] for name in ("order_id", "revision", "protocol")} for e in (held, held)]
    refused = site.gateway.http.post("/worklist/decisions", json={"decisions": both}).json()
    assert "holds" in refused[0]["cause"]
    page.keyboard.press("Shift+Enter")
    expect(page.locator("#batch label")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("#last")).to_have_text("Accepted 2 orders.")
    assert [site.suggestion(e["order_id"])["status"] for e in (*sure, held)] == [
        *["confirmed"] * 2,
        "review",
    ]


def test_a_chains_revision_shows_each_learners_answer(site, live):
    async def publish(*messages):
        async with connect(live) as cluster:
            await cluster.publish(messages)

    offer = Offer(version="v", labels=[], unsure_below=0)
    promoted = Promotions(chains=[Promoted(folder="unused", offer=offer)])
    site.thread.submit(
        asyncio.run, publish(Outgoing(Topic.PARAMETERS, "chains", promoted))
    ).result()
    first, page = site.order("A", **PE)["protocol"], site.reviewer()
    answer = {"protocol": "CT chest routine", "probability": 0.8}
    links = [{"learner": "retrieval", "protocol": first}, {"learner": "learner-1"}]
    verdict = Verdict(
        **{"revision": 1, "instead_of": first, "chain": "v", "candidates": [answer]},
        learners=[answer | {"error": 0.1} | each for each in links],
    )
    event = Event(order_id="A", at=at(0), verdict=verdict)
    site.thread.submit(asyncio.run, publish(event.outgoing())).result()
    expect(page.locator("#detail")).to_contain_text("Revised by the chain")
    shown = page.get_by_role("table", name="Each link of the chain").get_by_role("row")
    expect(shown).to_contain_text([first, "CT chest routine"])


def test_a_stranger_is_refused_and_another_origin_cannot_act_for_a_user(site):
    site.order("A", reason="SECRET")
    stranger = site.visitor()
    for path in ("/", "/dashboard", "/orders", "/precedents", "/protocols", "/trail?order_id=A"):
        stranger.goto(path)
        expect(stranger.get_by_role("heading")).to_have_text("Sign in")
    assert stranger.goto("/login?token=wrong").status == 403
    for path in ("/worklist", "/worklist/decisions", "/orders/rows", "/precedents/rows"):
        assert stranger.request.post(path, data={}, headers={"X-Protocall": "1"}).status == 401

    page = site.reviewer()
    forged = json.dumps({"order_id": "A", "protocol": "forged"})
    # Another port of the same host is the hard case: the browser sends it our cookie.
    with local_site(lambda *_: ("text/html", "<title>Elsewhere</title>")) as elsewhere:
        page.goto(elsewhere)
        with page.expect_response("**/api/confirmations") as answered:
            page.evaluate(
                "([url, body]) => void fetch(url, "
                "{method: 'POST', body, mode: 'no-cors', credentials: 'include'})",
                [f"{site.base}/api/confirmations", forged],
            )
        assert answered.value.status == 403
    page.goto("/")
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Signed out")
    assert page.request.get("/api/orders/A").status == 401


def test_markup_stays_text_and_every_page_is_accessible_in_both_themes(site):
    marked = {"reason": MARKUP, "procedure": MARKUP, "references": {MARKUP: MARKUP}}
    site.order("<b>A", **marked, priority="stat", ordered_at="9999-12-31T23:59:59Z")
    site.order("B", **marked, patient={"age": 3}, ordered_at="0001-01-01")
    chosen = {"order_id": "<b>A", "protocol": f"={MARKUP}", "reviewer": MARKUP}
    site.gateway.http.post("/api/confirmations?wait=30", json=chosen)
    until(lambda: site.suggestion("B")["revision"] == 2)
    for scheme in ("light", "dark"):
        page = site.reviewer(MARKUP, color_scheme=scheme)

        def check(page=page):
            assert page.locator("main img, main script, dialog img").count() == 0
            assert page.evaluate("window.ran") is None
            results = Axe().run(page)
            assert results.violations_count == 0, page.url + results.generate_report()

        for path in (
            "/dashboard",
            "/orders",
            "/precedents",
            "/protocols",
            "/trail?order_id=B",
            "/",
        ):
            page.goto(path)
            expect(page.locator("main")).to_contain_text(MARKUP)
            check()
        page.keyboard.type("img")
        expect(page.locator("#picker-options")).to_contain_text(MARKUP)
        check()
        page.goto("/login")
        check()
    exported = site.gateway.http.get("/trail", params={"order_id": "<b>A", "export": "csv"})
    assert list(csv.DictReader(io.StringIO(exported.text)))[-1]["chosen"] == f"'={MARKUP}"


def test_an_administrator_mends_labels_and_protocols(site, history):
    wrong = {"order_id": "wrong", **PE, "protocol": "CT head unenhanced"}
    site.gateway.http.post("/api/confirmations?wait=30", json=wrong)
    page = site.reviewer("admin")
    page.on("dialog", lambda dialog: dialog.accept("CTPA"))
    page.goto("/precedents")
    page.get_by_label("Only labels that disagree").check()
    doubted = page.locator("tr[data-order=wrong]:has([data-act=label])")
    until(lambda: page.fill("[name=search]", "wrong") or doubted.count())
    doubted.get_by_role("button", name="Follow them").click()
    expect(page.locator("#rows")).to_contain_text("No precedent matches")
    assert site.order("1", **PE)["protocol"] == "CT pulmonary angiogram"
    assert site.suggestion("wrong")["protocol"] == "CT head unenhanced"
    page.get_by_label("Only labels that disagree").uncheck()
    page.get_by_role("button", name="Retract").click()
    expect(page.locator("#rows")).to_contain_text("No precedent matches")
    assert "wrong" not in [each["order_id"] for each in site.order("2", **PE)["precedents"]]

    def press(protocol, button):
        page.locator(f"tr[data-protocol='{protocol}']").get_by_role("button", name=button).click()

    asked = (site.order(f"asked{number}", **PE)["protocol"] for number in range(10_000))
    page.goto("/protocols")
    press("CT pulmonary angiogram", "Rename")
    expect(page.locator("main")).to_contain_text("Takes in CT pulmonary angiogram")
    until(lambda: next(asked) == "CTPA")
    press("CTPA", "Merge")
    choose(page, "head unenh")
    expect(page.locator("main")).to_contain_text("merge CTPA")
    until(lambda: next(asked) == "CT head unenhanced")
    press("CT head unenhanced", "Retire")
    expect(page.locator("main")).to_contain_text("Retired")
    until(lambda: next(asked) != "CT head unenhanced")


def test_the_trail_and_the_dashboard_outlast_redis_and_every_process(site, live, start):
    suggested = site.order("A", **PE)
    page = site.reviewer("first")
    choose(page, "head unenh")
    expect(page.locator("#last")).to_contain_text("A: CT head")
    site.worker.terminate()
    site.worker.wait()
    with redis.Redis.from_url(live.redis.get_secret_value()) as client:
        client.flushall()
    base = start().http.base_url
    page.goto(f"{base}/trail?order_id=A")
    expect(page.locator("main")).to_contain_text("first chose CT head unenhanced")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export JSON").click()
    trail = json.loads(Path(download.value.path()).read_text())
    assert trail[0]["suggestions"] == [suggested]
    assert trail[1]["event"]["confirmation"]["reviewer"] == "first"
    page.goto(f"{base}/dashboard")
    expect(page.locator(".tiles")).to_contain_text(re.compile(r"reviewers 0\.0%of 1 reviewed"))
    expect(
        page.get_by_role("row", name="CT pulmonary angiogram CT head unenhanced 1")
    ).to_be_visible()
    expect(page.locator("main")).to_contain_text(suggested["model"].removeprefix("kernel-"))
