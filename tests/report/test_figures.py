import io
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex
from matplotlib.text import Annotation
from PIL import Image
from scipy import stats

from statevec import recommend
from statevec.analysis.opening import load_results
from statevec.report.content import Content
from statevec.report.figures.drawing import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    RED,
    WHITE,
    Figure,
    Tile,
    fitted,
    shortened,
    text_width,
)
from statevec.report.figures.heat_map import COLOURS
from statevec.report.figures.output import file_stems, inline_svgs, plotting, save_figures
from statevec.report.page import Report
from statevec.report.phrasing import interval, probability
from tests.analysis.decision.tables import CASES
from tests.report import studies
from tests.report.pages import drawn, words

pytestmark = pytest.mark.filterwarnings("ignore::statevec.common.notes.AnalysisNote")


def figures_of(path, probes=()):
    return {figure.name: figure for figure in Report(Content(load_results(path)), probes).figures()}


def marks(axes, colour):
    """The points that have a marker of this colour, in the order of drawing."""
    lines = (line for line in axes.lines if line.get_marker().lower() != "none")
    return np.array([point for line in lines if line.get_color() == colour for point in line.get_xydata()])


def heights(axes, colour):
    return marks(axes, colour)[:, 1].tolist()


def dashed_line(axes):
    (line,) = [line for line in axes.lines if line.get_linestyle() == "--"]
    return line


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return figures_of(studies.planted(tmp_path_factory.mktemp("planted") / "t.csv"), ["Depth", "Tense"])


def test_a_png_is_blue_for_better_in_each_cell_and_gives_each_unit_its_own_scale(planted, tmp_path):
    (path,) = save_figures([planted["effects"]], tmp_path, ["png"])
    picture, sheet = Image.open(io.BytesIO(path.read_bytes())).convert("RGB"), drawn(planted["effects"])
    points, _, loss, _ = sheet.axes

    def shade(axes, column):
        x, y = 2 * axes.transData.transform((column + 0.05, 0.15))
        return np.array(picture.getpixel((round(x), round(picture.height - y))))

    # cola gains 5 on Depth, loses 1.5 on Tense, and raises the loss.
    for axes, column, share in ((points, 0, 1), (points, 1, -1.5 / 5), (loss, 0, -1)):
        assert shade(axes, column) == pytest.approx(COLOURS((share + 1) / 2, bytes=True)[:3], abs=3)
    assert shade(points, 0)[2] > shade(points, 0)[0]
    assert [text.rstrip("*") for text in words(points)[:2]] == ["+5.0", "-1.5"]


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
    sheet = drawn(figures_of(tmp_path / "t.csv")["effects"])
    assert any(text.get_rotation() for text in sheet.texts)
    assert "…" not in "".join(words(sheet))


def test_the_ends_of_the_colour_scale_differ_without_red_or_green_vision():
    # The blue channel alone survives both, and must order the two sides at every strength.
    for share in (0.25, 0.5, 0.75, 1):
        worse, better = (COLOURS((1 + side * share) / 2)[2] for side in (-1, 1))
        assert better - worse > 0.2


def test_the_intervals_are_those_of_a_t_test_and_each_mark_has_its_number(planted):
    sheet = drawn(planted["intervals"])
    depth, _, loss = sheet.axes
    low, high = stats.ttest_1samp([4.95, 5, 5.05], 0).confidence_interval()
    whisker = next(line for line in depth.lines if line.get_color() == BLUE).get_xydata()
    assert whisker[:2, 0] == pytest.approx([low, high])
    assert words(depth)[0] == f"+5.0 ±{(high - low) / 2:.1f}"
    assert marks(loss, RED)[:, 0] == pytest.approx([0.25])
    assert words(sheet)[1:3] == ["cola", "rte"] and "lower is better" in words(sheet)


def arrow_of(axes, colour):
    (arrow,) = [each for each in axes.texts if isinstance(each, Annotation)]
    assert to_hex(arrow.arrow_patch.get_edgecolor()) == colour
    return [*arrow.xyann, *arrow.xy]


def test_an_arrow_runs_between_the_means_of_two_states(planted):
    (axes,) = drawn(planted["arrow cola added to none"]).axes
    assert arrow_of(axes, INK) == pytest.approx([60, 80, 65, 80])
    assert marks(axes, BLUE)[:3] == pytest.approx(np.array([(64.8, 79.8), (65, 80), (65.2, 80.2)]))


def test_the_gap_in_the_parallelogram_is_the_interaction(planted):
    (axes,) = drawn(planted["parallelogram cola:rte at none"]).axes
    assert arrow_of(axes, RED) == pytest.approx([65, 80, 65, 77])


def test_a_long_name_is_cut_and_its_interval_never(tmp_path):
    name = "AProbeWithAVeryLongName" * 4
    found = figures_of(studies.planted(tmp_path / "t.csv", probes=[name, "Tense"]))
    (line,) = [text for text in words(drawn(found["arrow cola added to none"])) if ": +5.0" in text]
    low, high = stats.ttest_1samp([4.8, 5, 5.2], 0).confidence_interval()
    assert "…" in line and line.endswith(f": +5.0 (+{low:.1f} to +{high:.1f})")


def test_references_show_the_effect_from_each_state(planted):
    sheet = drawn(planted["references cola"])
    tense = sheet.axes[1]
    assert words(sheet)[1:4] == ["average", "none", "rte"]
    assert marks(tense, FAINT) == pytest.approx(np.array([(0, 1)]))
    assert marks(tense, RED)[-1] == pytest.approx([-3, 2])
    assert {line.get_mfc() for line in tense.lines if line.get_marker() == "o"} == {WHITE, RED}


def test_amounts_are_drawn_in_examples_with_the_limit_and_the_best_mixture(tmp_path):
    found = figures_of(path := studies.amounts_of_math(tmp_path))
    sums, piqa = drawn(found["amounts math"]).axes
    shares = np.array([0.1, 0.25, 0.5, 1])
    assert marks(sums, BLUE)[:, 0].tolist() == [200, 500, 1000, 2000]
    assert heights(sums, BLUE) == pytest.approx(8 * (1 - np.exp(-14 * shares)), abs=0.4)
    drops = np.vstack([marks(piqa, colour).reshape(-1, 2) for colour in (BLUE, FAINT, RED)])
    assert drops[drops[:, 0].argsort(), 1] == pytest.approx(-3 * shares**3, abs=0.4)
    assert marks(sums, INK)[:, 0].tolist() == [500]
    assert list(dashed_line(piqa).get_ydata()) == [-1, -1]

    ranked = recommend(path).filter(probe="Sums")
    examples = 20 * int(ranked["datasets"][0].rpartition("@")[2].rstrip("%"))
    assert [line.get_xdata()[0] for line in sums.lines if line.get_color() == GREEN] == [examples]
    recipe, sums, piqa = drawn(found["mixture"]).axes
    bars = [(to_hex(bar.get_facecolor()), bar.get_width()) for bar in recipe.patches]
    assert bars == [(FAINT, 2000), (BLUE, examples)]
    assert marks(sums, BLUE)[0] == pytest.approx([ranked["estimate"][0], 0])
    assert list(dashed_line(piqa).get_xdata()) == [-1, -1]


def test_the_ranking_names_mixtures_of_slices_in_full_and_no_plane_sets_a_slice_against_its_whole(tmp_path):
    found = figures_of(path := studies.sliced(tmp_path))
    labels = "".join(words(drawn(found["mixture"])))
    assert all(state in labels for state in recommend(path)["datasets"]) and "…" not in labels
    across, up = words(drawn(found["arrow mix/flan added to chat"]))[-2:]
    assert across == "Exam/law, points" and up.startswith("Exam/")


def test_replay_is_the_curve_of_what_the_old_data_wins_back(tmp_path):
    figure = figures_of(studies.replay_of_chat(tmp_path))["amounts chat"]
    assert figure.caption == "Replaying chat at each amount, on top of chat then math"
    _, piqa = drawn(figure).axes
    assert marks(piqa, BLUE)[:, 0].tolist() == [20, 200, 1000]
    assert heights(piqa, BLUE) == pytest.approx(8 - 8 * np.exp(-30 * np.array([0.01, 0.1, 0.5])), abs=0.6)


def test_each_order_is_followed_from_stage_to_stage_beside_the_mixture(tmp_path):
    sheet = drawn(figures_of(studies.in_both_orders(tmp_path, noise=0.01))["order chat and math"])
    assert words(sheet.legends[0]) == ["chat then math", "math then chat", "chat+math (mixed)"]
    for colour, planted in ((BLUE, [20, 20, 28]), (ORANGE, [20, 27, 22]), (FAINT, [20, 25])):
        assert heights(sheet.axes[0], colour) == pytest.approx(planted, abs=0.05)
    assert marks(sheet.axes[0], FAINT)[:, 0].round().tolist() == [0, 2]


def test_curves_follow_epochs_sizes_and_layers_with_the_tasks_own_score_first(tmp_path):
    steps = ("final", "epoch:5", "epoch:1")
    found = figures_of(studies.folder(tmp_path, studies.trajectory, variants=studies.SIZES, steps=steps))
    by_epoch = drawn(found["by epoch"])
    titles = [text.get_text() for text in by_epoch.texts if text.get_weight() == "bold"]
    assert titles == ["Scores by epoch", "leyzer dev (frame accuracy)", "Tree (UUAS, layer 4)", "Tags (F1)"]
    own, tree, _ = by_epoch.axes
    assert heights(own, BLUE) + heights(tree, BLUE) == pytest.approx([8, 40, 80, 66, 64, 56, 46])
    assert heights(own, ORANGE) + heights(tree, ORANGE) == pytest.approx([4, 20, 40, 66, 65, 61, 56])
    own, tree, _ = drawn(found["by training examples"]).axes
    assert heights(own, BLUE) + heights(tree, BLUE) == pytest.approx([40, 80, 56, 46])
    (tree,) = drawn(found["by layer"]).axes
    assert heights(tree, BLUE) == pytest.approx([40, 46])
    assert {label.get_text() for label in tree.get_xticklabels()} == {"0", "4"}


def test_a_tables_variant_names_give_a_curve_in_the_order_of_their_numbers(tmp_path):
    rows = [
        {"variant": f"size={n}", "datasets": "a", "P": score}
        for n, score in (("all", 9), (1000, 7), (200, 5))
    ]
    (axes,) = drawn(figures_of(studies.write_table(tmp_path / "t.csv", rows))["by size"]).axes
    assert heights(axes, BLUE) == [5, 7, 9]


def test_many_states_are_spread_over_figures_and_none_is_lost(tmp_path):
    names = [f"d{number}" for number in range(9)]
    rows = [
        {"datasets": "+".join(state) or "none", "layer": layer, "P": 100 * index + layer}
        for index, state in enumerate(studies.pairs_design(names))
        for layer in (1, 2)
    ]
    found = figures_of(studies.write_table(tmp_path / "t.csv", rows))
    named = [words(drawn(figure).legends[0]) for figure in found.values() if figure.kind == "by layer"]
    assert max(map(len, named)) <= 8
    assert len(set().union(*named)) == 1 + 9 + 36


def test_many_pairs_become_a_triangle_with_each_under_its_two_names(tmp_path):
    rows = [
        {"datasets": "+".join(f"d{n}" for n in state) or "none", "P": len(state) // 2 * np.polyval(state, 10)}
        for state in studies.pairs_design(range(10))
    ]
    sheet = drawn(figures_of(studies.write_table(tmp_path / "t.csv", rows))["interactions P"])
    labels = [text for text in sheet.texts if text.get_text()[0] == "d"]

    def place(text):
        return text.get_transform().transform(text.get_position())

    assert len(sheet.axes[0].texts) == 45
    for cell in sheet.axes[0].texts:
        column = min((t for t in labels if t.get_rotation()), key=lambda t: abs(place(t) - place(cell))[0])
        row = min((t for t in labels if not t.get_rotation()), key=lambda t: abs(place(t) - place(cell))[1])
        # The interaction of d3 and d7 is 37.
        assert float(cell.get_text()) == int(column.get_text()[1] + row.get_text()[1])


@settings(max_examples=25)
@given(st.text() | st.sampled_from(studies.ODD_NAMES), st.floats(20, 300))
def test_any_name_fits_its_room_and_stays_text(name, room):
    with plotting():
        shown = fitted(name, room)
        assert text_width(shown) <= room
    figure = Figure("", "", "", lambda: [Tile(300, 30, lambda area: area.text(0, 20, name, room))])
    (svg,) = map(ElementTree.fromstring, inline_svgs(figure, ""))
    assert {element.tag for element in svg.iter()} <= {"svg", "defs", "path", "text"}
    assert "".join(svg.itertext()).strip() == shown.strip()


@pytest.mark.parametrize(
    "labels",
    [
        [f"tulu_v3.9_personahub@{share}%+wildjailbreak_decontaminated_50k" for share in (10, 25, 50)],
        [f"{'x' * 40}{a}{'y' * 40}{b}{'z' * 40}" for a in "ab" for b in "ab"],
        [f"{'x' * 40}{a}{'y' * 40}{b}{'y' * 40}{c}{'z' * 40}" for a in "ab" for b in "ab" for c in "ab"],
    ],
)
def test_labels_that_differ_stay_different_when_shortened(labels):
    short = shortened([*labels, labels[0]], 150)
    assert len(set(short)) == len(labels) and short[0] == short[-1]
    assert max(map(text_width, short)) <= 150


def test_a_curve_on_top_of_a_state_has_that_states_own_effects():
    figure = figures_of(CASES / "curve-on-two-references.csv")["amounts math"]
    assert figure.caption == "Adding math at each amount, on top of chat"
    _, mmlu = drawn(figure).axes
    (curve,) = [line for line in mmlu.lines if line.get_linewidth() == 1.2]
    assert curve.get_ydata()[-1] == pytest.approx((69.32 + 69.438 + 69.4 - 69.651 - 70.093 - 69.982) / 3)


def test_rounding_never_hides_which_side_of_a_threshold_a_number_is_on():
    assert [probability(q) for q in (0.0496, 0.05, 0.0504, 0.0123)] == ["0.0496", "0.05", "0.0504", "0.012"]
    assert interval({"estimate": 3.0, "ci_low": 0.004, "ci_high": 5.996}) == "+0.004 to +5.996"
    # An interval that was cut at the range of its score does touch them.
    assert interval({"estimate": 0.7291, "ci_low": 0.0, "ci_high": 27.7306}) == "0.0 to +27.7"
    assert interval({"estimate": 100.0, "ci_low": 91.2345, "ci_high": 100.0}) == "+91.2 to +100.0"


@given(st.lists(st.text() | st.sampled_from([*studies.ODD_NAMES, "a", "A", "a 2", "é" * 400]), max_size=12))
def test_file_names_are_plain_short_and_distinct(titles):
    stems = list(file_stems(titles))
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
