// The pictures of figures/planes.py, for any case and any two probes. It follows page.js in one script.
const BOX = [66, 446, 10, 310];
const LOOKS = [
  [FAINT, []],
  ["#0072b2", [[-0.9, -0.9], [0.9, -0.9], [0.9, 0.9], [-0.9, 0.9]]],
  ["#e69f00", [[0, -1.3], [1.15, 0.8], [-1.15, 0.8]]],
  ["#009e73", [[0, -1.3], [1.3, 0], [0, 1.3], [-1.3, 0]]],
];

function scale(values, start, end) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const same = most - least <= Math.max(1e-9 * Math.abs(most), 1e-12);
  const margin = same ? Math.max(Math.abs(least) * 0.05, 0.01) : (most - least) * 0.08;
  const [low, high] = [least - margin, most + margin];
  const at = (value) => start + ((value - low) / (high - low)) * (end - start);
  const rough = (high - low) / 7;
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((n) => n >= rough);
  const digits = Math.max(0, -Math.floor(Math.log10(step) + 1e-9));
  at.ticks = [];
  for (let n = Math.ceil(low / step); n <= Math.floor(high / step); n++) {
    const label = (n * step || 0).toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
    at.ticks.push([at(n * step), label.replace("-", "\u2212")]);
  }
  return at;
}

function pen(svg) {
  const add = (tag, attributes) => svg.appendChild(svgElement(tag, attributes));
  const path = (points) => points.map((point) => point.map((n) => n.toFixed(1))).join(" ");
  const line = (points, stroke, more) => add("polyline", { points: path(points), fill: "none", stroke, ...more });
  return {
    line,
    marker([x, y], [fill, shape], r, more) {
      if (!shape.length) return add("circle", { cx: x.toFixed(1), cy: y.toFixed(1), r, fill, ...more });
      return add("polygon", { points: path(shape.map(([a, b]) => [x + a * r, y + b * r])), fill, ...more });
    },
    arrow(start, end, fill) {
      const length = Math.hypot(end[0] - start[0], end[1] - start[1]);
      if (length < 1) return;
      const [x, y] = [0, 1].map((axis) => ((end[axis] - start[axis]) / length) * Math.min(12, length));
      const neck = [end[0] - x, end[1] - y];
      line([start, neck], fill, { "stroke-width": 2 });
      add("polygon", { points: path([end, ...[0.4, -0.4].map((s) => [neck[0] - y * s, neck[1] + x * s])]), fill });
    },
    text([x, y], words, more, room = Infinity) {
      const node = add("text", { x: x.toFixed(1), y: y.toFixed(1), "font-size": 12, fill: INK, ...more });
      const letters = [...words];
      node.textContent = words;
      for (let half = Math.min(letters.length >> 1, 80) - 1; half > 0 && node.getComputedTextLength() > room; half--) {
        node.textContent = [...letters.slice(0, half), "…", ...letters.slice(-half)].join("");
      }
    },
  };
}

function cloud(xs, ys) {
  const points = Object.keys("None" in xs ? ys : xs).map((seed) => [xs[seed] ?? xs.None, ys[seed] ?? ys.None]);
  return points.filter((point) => !point.includes(undefined));
}

function drawPlane(svg, data, shown, axes) {
  const [left, right, top, bottom] = BOX;
  const runs = shown.states.map((state) => axes.map((axis) => data.states[state][1][axis]));
  const clouds = runs.map((pair) => cloud(...pair));
  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const means = runs.map((pair) => pair.map((scores) => mean(Object.values(scores))));
  const interaction = means.length === 4;
  if (interaction) means.push([0, 1].map((axis) => means[1][axis] + means[2][axis] - means[0][axis]));
  const all = [...means, ...clouds.flat()];
  const [x, y] = [scale(all.map((p) => p[0]), left, right), scale(all.map((p) => p[1]), bottom, top)];
  const at = (point) => [x(point[0]), y(point[1])];

  const draw = pen(svg);
  const tick = { "font-size": 11, fill: FAINT };
  const [middle, open] = [{ "text-anchor": "middle" }, { fill: "#ffffff", stroke: INK }];
  for (const [place, label] of y.ticks) {
    draw.line([[left, place], [right, place]], GRID);
    draw.text([left - 6, place + 4], label, { ...tick, "text-anchor": "end" });
  }
  for (const [place, label] of x.ticks) {
    draw.line([[place, bottom], [place, top]], GRID);
    draw.text([place, bottom + 15], label, { ...tick, ...middle });
  }
  draw.line([[left, top], [left, bottom], [right, bottom]], FAINT);
  clouds.forEach((points, i) => points.forEach((p) => draw.marker(at(p), LOOKS[i], 3, { opacity: 0.45 })));
  const [start, first, second, both, added] = means.map(at);
  if (interaction) {
    draw.line([first, start, second], INK, { "stroke-width": 1.2 });
    draw.line([first, added, second], INK, { "stroke-width": 1.2, "stroke-dasharray": "4 3" });
    draw.marker(added, [INK, []], 5, open);
  }
  shown.states.forEach((_, i) => draw.marker(at(means[i]), LOOKS[i], 5.5));
  draw.arrow(...(interaction ? [added, both, RED] : [start, first, INK]));

  const centre = (top + bottom) / 2;
  draw.text([(left + right) / 2, bottom + 33], data.measures[axes[0]].axis, middle, right - left);
  draw.text([14, centre], data.measures[axes[1]].axis, { ...middle, transform: `rotate(-90 14 ${centre})` }, bottom - top);
  means.forEach((_, i) => {
    const [across, down] = [left + 200 * (i % 2), bottom + 56 + 19 * (i >> 1)];
    draw.marker([across + 6, down], LOOKS[i] ?? [INK, []], 4.5, i === 4 ? open : {});
    draw.text([across + 18, down + 4], i === 4 ? "if the effects added up" : data.states[shown.states[i]][0], {}, 176);
  });
}

// The estimates are the page's own text, which wraps, so that no interval is ever cut.
function showPlane(figure, data, shown, axes) {
  const measures = axes.map((axis) => data.measures[axis]);
  if (!shown) {
    return figure.replaceChildren(element("p", {}, `No case here has both ${measures[0].name} and ${measures[1].name}.`));
  }
  const height = BOX[3] + (shown.states.length === 4 ? 108 : 70);
  const svg = svgElement("svg", { width: 470, height, viewBox: `0 0 470 ${height}`, "font-family": FONTS });
  figure.dataset.file = [shown.file, ...measures.map((measure) => measure.file.slice(0, 60))].join("_");
  figure.replaceChildren(
    element("figcaption", {}, shown.caption),
    ...axes.map((axis, i) => element("p", {}, `${measures[i].name}: ${shown.estimates[axis]}`)),
    element("div", { className: "tiles", role: "img", ariaLabel: shown.caption }, svg),
    saveButton(() => figure),
  );
  drawPlane(svg, data, shown, axes);
}

function setUpPlanes(planes, data) {
  const figures = data.groups.map(() => element("figure"));
  const cases = data.groups.map((group) => menu(group.cases.map((one) => one.title), group.opening));
  const menus = data.axes.map((axis) => menu(data.measures.map((measure) => measure.name), axis));
  let axes = data.axes;
  function show() {
    // Choosing the other axis's probe swaps the two.
    const [across, up] = menus.map((select) => select.selectedIndex);
    axes = across === up ? [axes[1], axes[0]] : [across, up];
    menus.forEach((select, i) => (select.selectedIndex = axes[i]));
    data.groups.forEach((group, i) => {
      const fits = group.cases.map((one) => axes.every((axis) => axis in one.estimates));
      fits.forEach((fit, index) => (cases[i].options[index].disabled = !fit));
      if (!fits[cases[i].selectedIndex]) cases[i].selectedIndex = fits.indexOf(true);
      showPlane(figures[i], data, group.cases[cases[i].selectedIndex], axes);
    });
  }
  const names = ["Across ", "Up ", ...data.groups.map((group) => (group.kind === "arrow" ? "Effect " : "Pair "))];
  const labels = [...menus, ...cases].map((select, i) => element("label", {}, names[i], select));
  planes.before(element("div", { className: "controls", onchange: show }, ...labels));
  planes.replaceChildren(...figures);
  show();
}

const planeData = document.getElementById("plane-data");
if (planeData) setUpPlanes(document.querySelector(".planes"), JSON.parse(planeData.textContent));
