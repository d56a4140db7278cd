"use strict";

const [INK, FAINT, GRID, RED] = ["#1d2329", "#5c6670", "#e2e6ea", "#d55e00"];

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function menu(titles, chosen = 0) {
  return element("select", {}, ...titles.map((title, index) => new Option(title, index, false, index === chosen)));
}

function saveButton(shown) {
  function onclick() {
    const svg = shown();
    const text = new XMLSerializer().serializeToString(svg);
    const name = svg.getAttribute("aria-label").toLowerCase().replace(/[^a-z0-9]+/g, "-").slice(0, 80);
    element("a", { href: `data:image/svg+xml,${encodeURIComponent(text)}`, download: `${name}.svg` }).click();
  }
  return element("button", { className: "save", onclick }, "Save SVG");
}

// Without this script a gallery shows all its figures.
function setUpGallery(gallery) {
  const figures = [...gallery.children];
  const titles = figures.map((figure) => figure.dataset.title);
  const controls = element("div", { className: "controls" });
  let buttons = [];
  function show(chosen) {
    figures.forEach((figure, index) => (figure.hidden = index !== chosen));
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
  }
  if (titles.length > 12 || titles.join("").length > 120) {
    const select = menu(titles);
    select.onchange = () => show(select.selectedIndex);
    controls.append(element("label", {}, `One of ${titles.length} figures: `, select));
  } else if (titles.length > 1) {
    buttons = titles.map((title, index) => element("button", { onclick: () => show(index) }, title));
    controls.append(...buttons);
  }
  controls.append(saveButton(() => gallery.querySelector("figure:not([hidden]) svg")));
  gallery.prepend(controls);
  show(0);
}

// From here on, the marks of figures/planes.py for any case and any two probes.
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
  function add(tag, attributes) {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  }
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
    text([x, y], words, more, room = 462) {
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
  const [left, right, top, bottom] = data.box;
  const runs = shown.states.map((state) => axes.map((axis) => data.states[state][1][axis]));
  const clouds = runs.map((pair) => cloud(...pair));
  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const means = runs.map((pair) => pair.map((scores) => mean(Object.values(scores))));
  const interaction = means.length === 4;
  if (interaction) means.push([0, 1].map((axis) => means[1][axis] + means[2][axis] - means[0][axis]));
  const all = [...means, ...clouds.flat()];
  const [x, y] = [scale(all.map((p) => p[0]), left, right), scale(all.map((p) => p[1]), bottom, top)];
  const at = (point) => [x(point[0]), y(point[1])];

  svg.replaceChildren(svg.firstElementChild);
  svg.setAttribute("aria-label", `${interaction ? "parallelogram" : "arrow"} ${shown.title}`);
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
  clouds.forEach((points, i) => points.forEach((p) => draw.marker(at(p), data.styles[i], 3, { opacity: 0.45 })));
  const [start, first, second, both, added] = means.map(at);
  if (interaction) {
    draw.line([first, start, second], INK, { "stroke-width": 1.2 });
    draw.line([first, added, second], INK, { "stroke-width": 1.2, "stroke-dasharray": "4 3" });
    draw.marker(added, [INK, []], 5, open);
  }
  shown.states.forEach((_, i) => draw.marker(at(means[i]), data.styles[i], 5.5));
  draw.arrow(...(interaction ? [added, both, RED] : [start, first, INK]));

  const centre = (top + bottom) / 2;
  draw.text([4, 16], shown.title, { "font-size": 13, "font-weight": "bold" });
  draw.text([(left + right) / 2, bottom + 33], data.measures[axes[0]][1], middle, right - left);
  draw.text([14, centre], data.measures[axes[1]][1], { ...middle, transform: `rotate(-90 14 ${centre})` }, bottom - top);
  axes.forEach((a, i) => draw.text([4, 34 + 16 * i], `${data.measures[a][0]}: ${shown.estimates[a]}`, { fill: FAINT }));
  means.forEach((_, i) => {
    const [across, down] = [left + 200 * (i % 2), bottom + 56 + 19 * (i >> 1)];
    draw.marker([across + 6, down], data.styles[i] ?? [INK, []], 4.5, i === 4 ? open : {});
    draw.text([across + 18, down + 4], i === 4 ? "if the effects added up" : data.states[shown.states[i]][0], {}, 176);
  });
}

function setUpPlane(plane, data, cases) {
  const svg = plane.querySelector("svg");
  const which = menu(cases.map((one) => one.title), Number(plane.dataset.case));
  const axes = cases[which.selectedIndex].axes.map((axis) => menu(data.measures.map(([name]) => name), axis));
  function offer() {
    const shown = cases[which.selectedIndex];
    axes.forEach((select, axis) => {
      for (const option of select.options) option.disabled = !(option.value in shown.estimates);
      if (select.selectedOptions[0].disabled) select.selectedIndex = shown.axes[axis];
    });
    return shown;
  }
  const labelled = ["Show ", "Across ", "Up "].map((label, i) => element("label", {}, label, [which, ...axes][i]));
  const onchange = () => drawPlane(svg, data, offer(), axes.map((select) => select.selectedIndex));
  plane.prepend(element("div", { className: "controls", onchange }, ...labelled, saveButton(() => svg)));
  offer();
}

document.querySelectorAll(".gallery").forEach(setUpGallery);
const planeData = JSON.parse(document.getElementById("plane-data")?.textContent ?? "null");
document.querySelectorAll(".plane").forEach((plane, index) => setUpPlane(plane, planeData, planeData.groups[index]));
