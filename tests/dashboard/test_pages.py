"""The dashboard's main paths, in real Chromium."""

import shlex

from playwright.sync_api import expect

from kernwatch.model.batches import Maintenance
from kernwatch.model.devices import Device
from kernwatch.model.events import Member, order_of
from kernwatch.model.jobs import Job
from kernwatch.model.samples import JobsSample
from tests.dashboard.pages import card, next_refresh, visit
from tests.history.site import OFF_THE_BUS, TORN_DOWN, event, identity, link, ports, rates

MARKUP = "<img src=x onerror=alert(1)>"


def test_from_the_fleet_to_a_node_to_its_incident(page, serve):
    site = serve()
    site.labels = {f"gpu-{n}": {"rack": f"r{n // 10 + 9}"} for n in range(30)}
    site.beat(list(site.labels)[1:], -10, -10)
    site.send("gpu-0", -900)
    site.send("gpu-12", -9, ports("ACTIVE"), link("down"), link("up"), *identity(1, "1650001"))
    site.send("gpu-12", -8, OFF_THE_BUS, TORN_DOWN)
    site.send("gpu-20", -5, TORN_DOWN)
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    visit(page, site)
    expect(page.locator(".rack h3 span")).to_have_text(["r9", "r10", "r11"])
    expect(page.locator(".tile")).to_have_count(30)
    expect(page.locator(".tile.unseen")).to_have_accessible_name("gpu-0 Not heard from")
    expect(card(page, "Open incidents").locator(".row b")).to_have_text(["gpu-12", "gpu-20"])
    expect(page).to_have_title("(1) Fleet · kernwatch")

    page.locator(".tile.fatal").click()
    expect(card(page, "GPUs").locator("tbody tr")).to_contain_text("1650001")
    expect(card(page, "Links").get_by_role("img", name="1 drop")).to_be_visible()

    card(page, "GPUs").get_by_role("link", name="Xid 79").click()
    expect(card(page, "What to do")).to_contain_text("Reboot the node")
    expect(card(page, "Cascade").locator("li > .wrap > code")).to_have_text(["Xid 79", "Xid 45"])
    expect(card(page, "Evidence")).to_contain_text(OFF_THE_BUS)
    assert all(url.startswith(site.url) for url in requests)


def test_a_large_fleet_comes_in_pages_with_its_trouble_first(page, serve):
    site = serve()
    site.labels = {f"n{n}": {"rack": f"r{n // 100}"} for n in range(2100)}
    site.take(*(site.batch(node, 0) for node in site.labels))
    site.send("n2099", 0, OFF_THE_BUS)
    visit(page, site)
    expect(page.locator(".tile")).to_have_count(2000)
    expect(page.locator(".rack").first.locator(".tile.fatal")).to_have_count(1)
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".tile")).to_have_count(100)


def test_a_links_incident_draws_its_drops(page, serve):
    site = serve()
    site.send("n1", -900, ports("ACTIVE", "ACTIVE"))
    *_, [flapping] = (site.send("n1", at, link("down", 1), link("up", 1)) for at in (-300, -200, -100))
    visit(page, site, "incident", id=flapping.incident)
    expect(card(page, "Link").get_by_role("img")).to_have_accessible_name("3 drops")


def test_an_incident_tells_the_start_of_maintenance_from_its_end(page, serve):
    site = serve()
    orders = [
        order_of(Maintenance(wall=1, until=9, by="ada")),
        order_of(Maintenance(wall=5, until=0, by="bob")),
    ]
    site.history.add_events([event("a1", orders=orders)])
    shown = visit(page, site, "incident", id="a1").locator("li > b", has_text="maintenance")
    expect(shown).to_have_text(["Put in maintenance · ada", "Taken out of maintenance · bob"])


def test_markup_in_a_process_node_or_label_stays_text(page, serve):
    site = serve(history={"unseen_after_s": 200_000})
    site.labels = {MARKUP: {"rack": MARKUP, "nvlink_domain": MARKUP, MARKUP: MARKUP}}
    line = f"NVRM: Xid (PCI:0000:9b:00): 79, pid=7, name={MARKUP}, GPU has fallen off the bus."
    site.send(MARKUP, -100_000)  # long enough for the report to have rates
    site.send(MARKUP, -50, JobsSample(jobs=(Job(MARKUP, MARKUP),)))
    *_, fault = site.send(MARKUP, -5, ports("ACTIVE"), rates({"rp_cnp_handled": 5, MARKUP: 1}), line)
    device = Device(serial=f"1{MARKUP}", model=MARKUP, interface=MARKUP)
    words = {"summary": MARKUP, "note": MARKUP, "next_step": MARKUP, "evidence": [MARKUP]}
    words["runbook"] = "javascript:alert(1)"
    site.history.add_events([event(MARKUP, device=device, members=[Member(MARKUP)], **words)])

    for view, parameters, shown in [
        ("", {}, MARKUP),
        ("incident", {"id": fault.incident}, f"name={MARKUP}"),
        ("node", {"name": MARKUP}, MARKUP),
        ("incident", {"id": MARKUP}, MARKUP),
        ("incidents", {"q": MARKUP}, MARKUP),
        ("roce", {"counter": MARKUP}, MARKUP),
        ("offenders", {}, f"1{MARKUP}"),
        ("search", {"q": MARKUP}, MARKUP),
        ("jobs", {}, MARKUP),
        ("job", {"id": MARKUP}, MARKUP),
        ("nvlink", {}, MARKUP),
        ("report", {"until": "now"}, MARKUP),
        ("why", {"nodes": "n1"}, f"n1: {MARKUP}"),
        ("incidents", {"nodes": MARKUP}, f'host list "{MARKUP}"'),
    ]:
        expect(visit(page, site, view, **parameters)).to_contain_text(shown)
        expect(page.get_by_text("Nothing to show")).to_have_count(0)
        expect(page.locator("img")).to_have_count(1)  # the logo
        expect(page.locator('a[href^="javascript"]')).to_have_count(0)
    visit(page, site)
    page.locator(".tile.fatal").first.hover()
    expect(page.get_by_role("tooltip")).to_contain_text(MARKUP)
    expect(page.locator("img")).to_have_count(1)


def test_a_command_keeps_a_nodes_name_as_one_word(page, serve):
    site, name = serve(), "it's $(odd); very"
    site.send(name, 0)
    words = shlex.split(visit(page, site, "node", name=name).locator(".command").first.inner_text())
    assert words == ["kernwatch", "maintenance", "--node", name, "--for", "2h"]


def test_each_view_of_an_empty_history_says_so(page, serve):
    site = serve()
    for view, words in {
        "": "No node has reported yet",
        "incidents": "No incidents yet",
        "roce": "No RoCE port has reported yet",
        "offenders": "No GPU has failed",
        "why": "Ask about a job",
        "jobs": "No job has been seen",
        "nvlink": "No NVLink domain is known",
        "unusual": "No line stands out",
        "report": "No node was observed",
        "orders": "No incident is acknowledged",
        "coverage": "No node has reported yet",
        "search": "Nothing asked",
        "job": "no job or pod",
        "node": "the history has no node",
        "constructor": "no such page",
    }.items():
        expect(visit(page, site, view)).to_contain_text(words)
        expect(page.locator("main .mark.ok")).to_have_count(0)  # nothing has been seen to be well


def test_roce_widgets_charts_and_ports(page, serve):
    site = serve()
    site.send("n1", -130, ports("ACTIVE", "ACTIVE"), rates({"packet_seq_err": 0.5}))
    visit(page, site, "roce")
    expect(page.get_by_text("No anomalies!")).to_have_count(3)

    site.send("n1", -10, ports("ACTIVE", "DOWN"), rates({"rp_cnp_handled": 250}))
    expect(card(page, "CNPs received")).to_contain_text("250/s")  # by its own timer
    expect(page.get_by_text("No anomalies!")).to_have_count(2)
    expect(page.locator("figure")).to_contain_text(["mlx5_0", "mlx5_0"])
    expect(page.locator(".quiet-ports code")).to_contain_text(["mlx5_1", "mlx5_1"])
    page.locator(".hover").last.hover()
    expect(page.get_by_role("tooltip")).to_contain_text("250/s")
    expect(page.locator("th")).to_contain_text(["System", "Device", "Interface", "Port", "Status"])
    expect(page.locator("tbody tr").first.locator("td")).to_contain_text(
        ["n1", "mlx5_1", "ens1np0", "1", "Down"]
    )


def test_it_says_when_it_is_stale_and_recovers(page, serve):
    site = serve()
    site.send("n1", 0)
    expect(visit(page, site)).to_contain_text("n1")
    site.health.ready = False
    next_refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("not receiving")

    site.stop()
    next_refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator(".tile")).to_have_count(1)
    expect(page.locator(".tile.ok")).to_have_count(0)

    site.health.ready = True
    site.start()
    next_refresh(page)
    expect(page.locator("#pulse")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_banner_says_whose_fault_it_is(browser, serve):
    page = browser.new_page()  # the usual one fails a test on any fault of the page
    visit(page, serve())
    for answer, words in [
        ({"status": 503, "json": {"error": "the disk is full."}}, "The server says: the disk is full."),
        ({"status": 502, "body": "<h1>Bad Gateway</h1>"}, "answer cannot be read (status 502)"),
        ({"json": {}}, "This page has a fault (TypeError"),
    ]:
        page.route("**/api/v1/nodes*", lambda route, _, answer=answer: route.fulfill(**answer))
        next_refresh(page)
        expect(page.get_by_role("alert")).to_contain_text(words)
    page.close()


def test_the_keyboard_alone_finds_and_opens_a_node(page, serve):
    site = serve()
    site.labels = {"a1": {"rack": "r1"}, "b1": {"rack": "r1"}, "b2": {"rack": "r2"}, "b3": {"rack": "r2"}}
    site.beat(site.labels, 0, 0)
    expect(visit(page, site)).to_contain_text("a1")
    for key in ("/", "b", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".tile")).to_have_count(3)
    for key in ("Tab", "Tab", "ArrowRight", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("b3")


def test_incidents_are_filtered_and_paged(page, serve):
    site = serve()
    site.history.add_events([*(event(str(n)) for n in range(52)), event("mild", severity="warning")])
    visit(page, site, "incidents")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("tbody tr")).to_have_count(3)
    page.get_by_label("Severity").select_option("warning")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.go_back()
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(page.get_by_label("Severity")).to_have_value("")


def test_the_theme_follows_the_system_until_it_is_chosen(page, serve):
    def brightness():
        return int(
            page.evaluate("getComputedStyle(document.documentElement).backgroundColor")[4:].split(",")[0]
        )

    visit(page, serve())
    light = brightness()
    page.emulate_media(color_scheme="dark")
    assert brightness() < 50 < light
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    assert brightness() == light


def test_a_browser_signs_in_with_the_token(browser, serve):
    site = serve(history={"token": "sesame"})
    with browser.new_context(http_credentials={"username": "", "password": "sesame"}) as context:
        expect(visit(context.new_page(), site)).to_contain_text("No node has reported yet")
