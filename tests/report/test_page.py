"""The page, in a real Chromium."""

import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgekit.report.charts import axis
from edgekit.report.results import save_result
from edgekit.report.tables import cell
from edgekit.workflows.bench import bench
from edgekit.workflows.report import report
from tests.report.examples import run, sample, tune
from tests.support.browser import chromium
from tests.support.models import write_color_pictures, write_recipe


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
        yield opened


@pytest.fixture
def show(browser):
    """Opens the report. It may load nothing else, and log no error."""
    page, noise = browser.new_page(), []
    page.on("console", lambda message: noise.append(message.text))
    page.on("request", lambda r: r.is_navigation_request() or noise.append(r.url))

    def opened(*runs):
        if runs:
            save_result("bench", {"boards": runs})
        page.goto(report().files[0].as_uri())
        return page

    yield opened
    page.close()
    assert noise == []


def widths(page, selector):
    return page.locator(selector).evaluate_all("all => all.map(e => e.getBBox().width)")


def test_charts_are_drawn_to_scale(show):
    save_result("tune", tune())
    page = show(run("slow", 10, sample=sample()), run("fast", 40))
    assert page.locator("#runs tbody a").all_inner_texts() == ["fast", "slow"]
    fast, slow = widths(page, "#runs .meter rect:not(.track)")
    assert fast == pytest.approx(4 * slow, rel=0.01)
    stages = widths(page, "#stages rect")
    assert [100 * w / stages[4] for w in stages] == pytest.approx(
        [6.25, 25, 2.5, 25, 100, 10], 0.01
    )
    fast, slow = widths(page, "#latency rect.p99")
    assert slow == pytest.approx(4 * fast, rel=0.01)
    refused, chosen = (page.locator(f".dot.{k}").bounding_box() for k in ("refused", "chosen"))
    assert refused["x"] > chosen["x"] and refused["y"] > chosen["y"]  # faster, and less accurate
    heat = page.locator("#run-1 .heat polyline").evaluate("e => [...e.points].map(p => p.y)")
    assert len(heat) == 21 and heat == sorted(heat, reverse=True)
    assert page.locator("#run-2 img").evaluate("image => image.naturalWidth") == 640


def test_bad_news_is_shown_and_takes_no_credit(show):
    save_result("build", {"model": "doorway", "target": "tflite", "refused": "No GridSample."})
    save_result("bench", {"boards": [run(fps=30, bundle="old")]})
    hot = run("hot", 99, valid=False, invalid_reasons=["It was throttled."])
    page = show(run(), hot, {"name": "gone", "error": "No route."})
    assert "20.0 fps" in page.inner_text("#headline")
    for text in ("from 30.0 to 20.0", "It was throttled.", "No route."):
        assert text in page.inner_text("#alerts")
    assert "-33.3%" in page.locator("#changes .worse").first.inner_text()
    assert "turned away" in page.inner_text("#builds")
    assert "No GridSample." in page.inner_text("#builds")


def test_names_stay_text(show):
    name = '"></title></svg><marquee>{{ 7 }}</marquee> `<marquee>` é猫'
    save_result("tune", tune(name))
    save_result("deploy", {"boards": [{"name": name, "status": name, "reason": name}]})
    page = show(run(name, model=name, target=name, stages_ms={name: 1}, bottleneck=name))
    assert page.locator("marquee, script").count() == 0
    assert page.inner_text("#runs tbody a") == page.inner_text("#stages .legend") == name
    assert name in page.title()


def test_a_fleet_fits_a_phone(show):
    page = show(*(run(f"{'long-' * 12}{n}", 5 + n, sample=sample()) for n in range(30)))
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert not page.is_visible("#run-9 img")
    page.click("#run-9 summary")
    assert page.is_visible("#run-9 img")


def test_a_real_bench_reaches_the_page(show, tmp_path):
    frames = write_color_pictures(tmp_path / "frames", each=1) / "red"
    recipe = write_recipe(tmp_path / "recipe", name="colours", source=str(frames))
    (measured,) = bench(recipe, device="local", seconds=0.5)["boards"]
    page = show()
    card = page.inner_text("#run-1")
    assert page.inner_text("h1") == "colours"
    assert f"{cell(measured['fps'])} fps" in card and onnxruntime.__version__ in card
    assert measured["bottleneck"].replace("`", "") in card
    assert page.locator("#run-1 img").evaluate("image => image.naturalWidth") == 96
    assert page.locator("#stages rect").count() == len(measured["stages_ms"])
    assert page.locator("#accuracy .dot, #builds .ok, #run-1 .age polyline").count() == 3


def test_mlperf_figures_are_called_unofficial(show):
    scenarios = {"single_stream": {"p90_ms": 12.5, "valid": True}, "offline": {"samples_per_s": 90}}
    card = show(run(mlperf=scenarios)).inner_text("#run-1")
    assert "unofficial MLPerf\n12.5 ms\n" in card and "90.0 a second, invalid" in card


def test_builds_alone_and_bare_runs(show):
    save_result("build", {"model": "m", "target": "tflite", "precision": "fp32"})
    assert "Nothing is measured yet" in show().inner_text("header")
    text = show({"name": "bare", "fps": 0}).inner_text("main")
    assert "told no temperature" in text and "None" not in text


@settings(deadline=None, database=None)
@given(st.lists(st.integers(-(10**8), 10**8).map(lambda n: n / 1000), max_size=5), st.booleans())
def test_an_axis_holds_its_values(values, zero):
    found = axis(values, zero=zero)
    assert 2 <= len(found.ticks) <= 8
    assert all(0 <= found.at(value) <= 100 for value in values)
