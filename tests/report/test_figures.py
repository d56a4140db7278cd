import io
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from statevec.analysis.results import load_results
from statevec.report.content import Content
from statevec.report.drawing import (
    BLUE,
    ORANGE,
    RED,
    Circle,
    Drawing,
    Figure,
    Line,
    Polygon,
    Scale,
    TextMark,
    fitted,
    text_width,
)
from statevec.report.export import file_stems, save_figures
from statevec.report.figures.heat_map import colour
from statevec.report.page import Report
from statevec.report.phrasing import interval, probability
from statevec.report.rendering import svg
from tests.report import studies

pytestmark = pytest.mark.filterwarnings("ignore::statevec.notes.AnalysisNote")


def figures_of(path, probes=()):
    return {figure.name: figure for figure in Report(Content(load_results(path)), probes).figures()}


def marks(drawing, kind):
    return [mark for mark in drawing.marks if isinstance(mark, kind)]


def value_of(label):
    return float(label.replace("\N{MINUS SIGN}", "-").replace(",", ""))


def reader(ticks, offset=0):
    """Pixels back into values, as a reader would do it: from the printed ticks alone."""
    places, values = zip(*((place - offset, value_of(label)) for place, label in ticks), strict=True)
    return np.poly1d(np.polyfit(places, values, 1))


def plane_reader(drawing):
    ticks = [text for text in marks(drawing, TextMark) if text.size == 11]
    x = reader((text.at[0], text.text) for text in ticks if text.anchor == "middle")
    y = reader(((text.at[1], text.text) for text in ticks if text.anchor == "end"), 4)
    return lambda point: (x(point[0]), y(point[1]))


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return figures_of(studies.planted(tmp_path_factory.mktemp("planted") / "t.csv"), ["Depth", "Tense"])


def test_a_heat_map_is_blue_for_better_and_gives_each_unit_its_own_scale(planted):
    cells = {cell.tip.partition(":")[0]: cell.fill for cell in marks(planted["effects"].draw(), Polygon)}
    assert cells["cola on Depth"] == colour(1)
    assert cells["cola on wiki loss"] == colour(-1)
    assert cells["cola on Tense"] == colour(-1.5 / 5)
    red, _, blue = bytes.fromhex(colour(1)[1:])
    assert blue > red


def test_slanted_headings_keep_what_tells_two_columns_apart(tmp_path):
    metrics = ["uuas", "distance_spearman", "conditional_uuas", "conditional_distance_spearman"]
    rows = [
        f"{state},{seed},{probe},{metric},{50 + seed * len(state)}\n"
        for state in ("none", "a")
        for seed in (1, 2)
        for probe in ("UuasLeyzer", "UuasUD")
        for metric in metrics
    ]
    (tmp_path / "t.csv").write_text("datasets,seed,probe,metric,score\n" + "".join(rows))
    page = svg(figures_of(tmp_path / "t.csv")["effects"].draw(), "Effects")
    assert "rotate" in page
    assert "…" not in page


def test_the_ends_of_the_colour_scale_differ_without_red_or_green_vision():
    # The blue channel alone survives both, and must order the two sides at every strength.
    for share in (0.25, 0.5, 0.75, 1):
        worse, better = (bytes.fromhex(colour(side * share)[1:]) for side in (-1, 1))
        assert better[2] - worse[2] > 50


def test_an_arrow_runs_between_the_means_of_two_states(planted):
    drawing = planted["arrow cola added to none"].draw()
    read = plane_reader(drawing)
    (shaft,) = [line for line in marks(drawing, Line) if line.width == 2]
    (head,) = [shape for shape in marks(drawing, Polygon) if len(shape.points) == 3]
    assert read(shaft.points[0]) == pytest.approx((60, 80))
    assert read(head.points[0]) == pytest.approx((65, 80))
    seeds = [read(np.mean(s.points, axis=0)) for s in marks(drawing, Polygon) if s.opacity < 1]
    assert np.array(seeds) == pytest.approx(np.array([(64.8, 79.8), (65, 80), (65.2, 80.2)]))


def test_the_gap_in_the_parallelogram_is_the_interaction(planted):
    drawing = planted["parallelogram cola:rte at none"].draw()
    read = plane_reader(drawing)
    (shaft,) = [line for line in marks(drawing, Line) if line.colour == RED]
    (head,) = [shape for shape in marks(drawing, Polygon) if shape.fill == RED]
    assert read(shaft.points[0]) == pytest.approx((65, 80))
    assert read(head.points[0]) == pytest.approx((65, 77))


def test_references_show_the_effect_from_each_state(planted):
    drawing = planted["references cola"].draw()
    tense = [dot for dot in marks(drawing, Circle) if dot.tip][2:4]
    assert [dot.tip.split()[0] for dot in tense] == ["0.00", "\N{MINUS SIGN}3.0"]
    assert [dot.fill for dot in tense] == ["#ffffff", RED]


def curve_values(drawing, shade):
    dots = [m for m in drawing.marks if isinstance(m, Circle | Polygon) and m.tip and m.fill == shade]
    return [float(dot.tip.rpartition(": ")[2].split()[0]) for dot in dots]


def test_curves_follow_epochs_sizes_and_layers_with_the_tasks_own_score_first(tmp_path):
    steps = ("final", "epoch:5", "epoch:1")
    found = figures_of(studies.folder(tmp_path, studies.trajectory, variants=studies.SIZES, steps=steps))
    by_epoch = found["by epoch"].draw()
    titles = [text.text for text in marks(by_epoch, TextMark) if text.bold]
    assert titles == ["By epoch", "leyzer dev (frame accuracy)", "Tree (UUAS, layer 4)", "Tags (F1)"]
    assert curve_values(by_epoch, BLUE)[:7] == [8, 40, 80, 66, 64, 56, 46]
    assert curve_values(by_epoch, ORANGE)[:7] == [4, 20, 40, 66, 65, 61, 56]
    assert curve_values(found["by training examples"].draw(), BLUE)[:4] == [40, 80, 56, 46]
    assert curve_values(found["by layer"].draw(), BLUE) == [40, 46]


def test_a_tables_variant_names_give_a_curve_in_the_order_of_their_numbers(tmp_path):
    rows = [
        {"variant": f"size={n}", "datasets": "a", "P": score}
        for n, score in (("all", 9), (1000, 7), (200, 5))
    ]
    assert curve_values(
        figures_of(studies.write_table(tmp_path / "t.csv", rows))["by size"].draw(), BLUE
    ) == [5, 7, 9]


def test_many_states_are_spread_over_figures_and_none_is_lost(tmp_path):
    names = [f"d{number}" for number in range(9)]
    rows = [
        {"datasets": "+".join(state) or "none", "layer": layer, "P": 100 * index + layer}
        for index, state in enumerate(studies.pairs_design(names))
        for layer in (1, 2)
    ]
    found = figures_of(studies.write_table(tmp_path / "t.csv", rows))
    drawn = [
        {m.tip.partition(":")[0] for m in figure.draw().marks if getattr(m, "tip", "")}
        for figure in found.values()
        if figure.kind == "by layer"
    ]
    assert max(map(len, drawn)) <= 8
    assert len(set().union(*drawn)) == 1 + 9 + 36


def test_many_pairs_become_a_triangle_for_each_probe(tmp_path):
    names = [f"d{number:02}" for number in range(10)]
    drawing = figures_of(studies.noisy(tmp_path / "t.csv", names, ["P", "Q"]))["interactions Q"].draw()
    cells = [cell for cell in marks(drawing, Polygon) if cell.tip]
    labels = [text for text in marks(drawing, TextMark) if text.text in names]
    assert len(cells) == 45
    for cell in cells:
        (left, top), (right, bottom) = cell.points[0], cell.points[2]
        (column,) = [text.text for text in labels if text.angle and left < text.at[0] < right]
        (row,) = [text.text for text in labels if not text.angle and top < text.at[1] < bottom]
        assert cell.tip.startswith(f"{column}:{row} on Q")


@given(st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 6)), min_size=1))
def test_each_tick_is_where_its_label_says(values):
    scale = Scale.around(values, 0, 400)
    assert all(0 < scale(value) < 400 for value in values)
    assert len(scale.ticks(5)) >= 2
    for place, label in scale.ticks(5):
        assert scale(value_of(label)) == pytest.approx(place, abs=0.1)


@given(st.text(), st.floats(20, 300))
def test_any_name_fits_its_room_and_gives_well_formed_svg(name, room):
    assert text_width(fitted(name, 12, room)) <= room
    drawing = Drawing(300, 30, [TextMark((0, 20), name, room=room), Circle((5, 5), 2, BLUE, tip=name)])
    tags = {element.tag.rpartition("}")[2] for element in ElementTree.fromstring(svg(drawing, name)).iter()}
    assert tags <= {"svg", "rect", "text", "circle", "title"}


def test_rounding_never_hides_which_side_of_a_threshold_a_number_is_on():
    assert [probability(q) for q in (0.0496, 0.05, 0.0504, 0.0123)] == ["0.0496", "0.05", "0.0504", "0.012"]
    assert interval({"estimate": 3.0, "ci_low": 0.004, "ci_high": 5.996}) == "+0.004 to +5.996"


@given(st.lists(st.text() | st.sampled_from([*studies.ODD_NAMES, "a", "A", "a 2", "é" * 400]), max_size=12))
def test_file_names_are_plain_short_and_distinct(titles):
    stems = list(file_stems(Figure("effects", title, None) for title in titles))
    assert len(set(stems)) == len(titles)
    assert all(stem.isascii() and stem.replace("-", "").isalnum() and len(stem) < 110 for stem in stems)


def test_odd_names_are_exported_as_text_inside_the_folder(tmp_path):
    found = figures_of(studies.noisy(tmp_path / "t.csv", ["../x", r"$\frac$"], ["<script>", "a_b & 50%"]))
    chosen = [found["effects"], found["references ../x"]]
    before = set(tmp_path.rglob("*"))
    save_figures(chosen, tmp_path / "out", ["svg", "pdf", "png"])
    names = {f"out/{stem}.{kind}" for stem in ("effects", "references-x") for kind in ("svg", "pdf", "png")}
    assert {path.relative_to(tmp_path).as_posix() for path in set(tmp_path.rglob("*")) - before} == {
        "out",
        *names,
    }
    labels = {element.text for element in ElementTree.parse(tmp_path / "out/effects.svg").iter()}
    assert {"../x", r"$\frac$", "<script>", "a_b & 50%"} <= labels
    pdf = (tmp_path / "out/effects.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf


def test_a_png_has_each_cell_in_its_place_and_colour(planted, tmp_path):
    (path,) = save_figures([planted["effects"]], tmp_path, ["png"])
    picture = Image.open(io.BytesIO(path.read_bytes())).convert("RGB")
    cells = [cell for cell in marks(planted["effects"].draw(), Polygon) if cell.tip]
    assert len(cells) == 6
    for cell in cells:
        x, y = cell.points[0]
        assert bytes(picture.getpixel((round(2 * x) + 5, round(2 * y) + 5))).hex() == cell.fill[1:]
