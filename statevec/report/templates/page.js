"use strict";

const INK = "#1d2329";
const SVG = "http://www.w3.org/2000/svg";
const FONTS = "Helvetica, Arial, Liberation Sans, DejaVu Sans, sans-serif";
const WIDTH = 960;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function svgElement(tag, attributes, ...children) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A figure as one picture: its caption, and below it its tiles in rows, whatever the screen's width.
function composed(figure) {
  const picture = svgElement("svg", { "font-family": FONTS }, svgElement("rect", { width: "100%", height: "100%", fill: "#fff" }));
  const ruler = element("canvas").getContext("2d");
  const caption = figure.querySelector("figcaption").textContent;
  ruler.font = `bold 13px ${FONTS}`;
  picture.append(svgElement("text", { x: 4, y: 18, fill: INK, "font-size": 13, "font-weight": "bold" }, caption));
  let [left, top, right, bottom] = [0, 0, 1.15 * ruler.measureText(caption).width + 8, 26];
  for (const tile of figure.querySelectorAll(".tiles > svg")) {
    const [width, height, alone] = [tile.width.baseVal.value, tile.height.baseVal.value, tile.matches(".alone")];
    if (!left || alone || left + width > WIDTH) [left, top] = [0, bottom];
    picture.append(svgElement("g", { transform: `translate(${left} ${top})` }, tile.cloneNode(true)));
    [right, bottom] = [Math.max(right, left + width), Math.max(bottom, top + height)];
    left = alone ? WIDTH : left + width;
  }
  const size = { width: Math.ceil(right), height: bottom, viewBox: `0 0 ${Math.ceil(right)} ${bottom}` };
  for (const [name, value] of Object.entries(size)) picture.setAttribute(name, value);
  return picture;
}

function saveButton(shown) {
  function onclick() {
    const text = new XMLSerializer().serializeToString(composed(shown()));
    element("a", { href: `data:image/svg+xml,${encodeURIComponent(text)}`, download: `${shown().dataset.file}.svg` }).click();
  }
  return element("button", { className: "save", onclick }, "Save SVG");
}

// The file has every fold open, so that nothing is lost without this script. Paper has them open too.
function setUpFolds() {
  const folds = [...document.querySelectorAll("details")];
  // A phone shrinks a wide heat map too far to read, so there its numbers stay open.
  const shrunk = (svg) => svg.width.baseVal.value > 1.4 * document.querySelector("main").clientWidth;
  for (const fold of folds) fold.open = fold.matches(".numbers") && [...fold.parentNode.querySelectorAll("svg")].some(shrunk);
  let closed = [];
  addEventListener("beforeprint", () => {
    closed = [...closed, ...folds.filter((fold) => !fold.open)];
    closed.forEach((fold) => (fold.open = true));
  });
  addEventListener("afterprint", () => closed.splice(0).forEach((fold) => (fold.open = false)));
}

// On paper, and without this script, a gallery shows all its figures.
function setUpGallery(gallery) {
  const figures = [...gallery.children];
  const titles = figures.map((figure) => figure.dataset.title);
  const controls = element("div", { className: "controls" });
  let buttons = [];
  function show(chosen) {
    figures.forEach((figure, index) => figure.classList.toggle("unchosen", index !== chosen));
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
  }
  if (titles.length > 12 || titles.join("").length > 120) {
    const select = element("select", {}, ...titles.map((title, index) => new Option(title, index)));
    select.onchange = () => show(select.selectedIndex);
    controls.append(element("label", {}, `One of ${titles.length} figures: `, select));
  } else if (titles.length > 1) {
    buttons = titles.map((title, index) => element("button", { onclick: () => show(index) }, title));
    controls.append(...buttons);
  }
  controls.append(saveButton(() => gallery.querySelector("figure:not(.unchosen)")));
  gallery.prepend(controls);
  show(0);
}

document.querySelectorAll(".gallery").forEach(setUpGallery);
setUpFolds();
