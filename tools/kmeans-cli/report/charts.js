// Elements, number formats, axes and line charts. Strings only ever become text nodes.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const whole = (value) => value.toLocaleString("en-US");
const counted = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share < 0.001 ? 3 : 1)}%`;

/** Enough digits to tell values `step` apart. */
function toStep(value, step) {
  if (value === null) return "–";
  if (!(step > 0)) step = Math.abs(value) / 1000 || 1;
  const place = Math.floor(Math.log10(step) + 1e-9);
  if (value !== 0 && (Math.abs(value) >= 1e10 || place < -6)) {
    const digits = Math.floor(Math.log10(Math.abs(value))) - place;
    return value.toExponential(Math.max(0, Math.min(8, digits)));
  }
  const decimals = Math.max(0, Math.min(6, -place));
  return (Math.abs(value) < 10 ** -decimals / 2 ? 0 : value).toLocaleString("en-US", {
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
  });
}
const figure = (value) => toStep(value, Math.abs(value) / 1000);

function extent(values) {
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  if (!(low <= high)) return [0, 1];
  const room = Math.abs(low) / 100 || 1;
  return low < high ? [low, high] : [low - room, high + room];
}

function padded([low, high], share) {
  return [low - (high - low) * share, high + (high - low) * share];
}

/** About `count` round values within the range, with their labels. */
function ticks([low, high], count, integers) {
  const rough = (high - low) / Math.max(2, count);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(integers ? 1 : 0, power * [1, 2, 5, 10].find((m) => power * m >= 0.85 * rough));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => {
    const value = (first + index) * step;
    return { value, label: toStep(value, step) };
  });
}

/** Draws a grid into `root`, and returns the maps from values to pixels. */
function drawAxes(root, width, height, x, y) {
  const yTicks = y.hidden ? [] : ticks(y.range, height / 55, y.integers);
  const left = 26 + 6.5 * Math.max(0, ...yTicks.map((tick) => tick.label.length));
  const [right, top, bottom] = [width - 14, 14, height - 38];
  const scale = ([low, high], from, to) => (value) => from + ((value - low) / (high - low)) * (to - from);
  const [toX, toY] = [scale(x.range, left, right), scale(y.range, bottom, top)];
  const text = (attributes, words) => svg("text", { "text-anchor": "middle", ...attributes }, words);
  for (const { value, label } of yTicks) {
    root.append(
      svg("line", { class: "grid", x1: left, x2: right, y1: toY(value), y2: toY(value) }),
      text({ x: left - 6, y: toY(value) + 4, "text-anchor": "end" }, label));
  }
  for (const { value, label } of ticks(x.range, (right - left) / 70, x.integers)) {
    root.append(
      svg("line", { class: "grid", x1: toX(value), x2: toX(value), y1: top, y2: bottom }),
      text({ x: toX(value), y: bottom + 15 }, label));
  }
  root.append(
    text({ x: (left + right) / 2, y: height - 4 }, x.title),
    text({ transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)` }, y.title));
  return { toX, toY, top, bottom };
}

const tip = html("div", { class: "tip", hidden: "" });
document.body.append(tip);

/** The one of `spots` ({x, y}, in pixels of `box`) that the pointer is near, if any. */
function spotAt(event, box, spots) {
  const corner = box.getBoundingClientRect();
  let [best, least] = [undefined, 30];
  for (const spot of spots) {
    const apart = Math.hypot(spot.x - event.clientX + corner.left, spot.y - event.clientY + corner.top);
    if (apart < least) [best, least] = [spot, apart];
  }
  return best;
}

const redraws = [];

/** A box that `draw(box, width)` fills once it is laid out; it returns the spots that have tips. */
function chart(height, description, draw) {
  let spots = [];
  const box = html("div", {
    class: "chart", style: `height: ${height}px`, role: "img", "aria-label": description,
    onmouseleave: () => (tip.hidden = true),
    onmousemove: (event) => {
      const spot = spotAt(event, box, spots);
      tip.hidden = !spot;
      if (!spot) return;
      tip.textContent = spot.text();
      tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
      tip.style.top = `${event.clientY + 14}px`;
    },
    onclick: (event) => box.onpick?.(spotAt(event, box, spots)),
  });
  box.redraw = () => {
    box.replaceChildren();
    spots = draw(box, box.clientWidth);
  };
  redraws.push(box.redraw);
  return box;
}

const dot = (colour) => html("span", { class: "dot", style: `background: ${colour}` });

/** `series` are {name, colour, points: [x, y][]}; `marks` are {x, label} for upright lines. */
function lineChart({ x, y, series, marks = [], height = 220 }) {
  series = series
    .map((line) => ({ ...line, points: line.points.filter((point) => point[1] !== null) }))
    .filter((line) => line.points.length > 0);
  if (series.length === 0) return html("p", { class: "caption" }, "Nothing to show.");
  const points = series.flatMap((line) => line.points);
  const xs = [...points.map((p) => p[0]), ...marks.map((mark) => mark.x), ...(x.covering ?? [])];
  const xRange = padded(extent(xs), 0.02);
  const yRange = padded(extent([...points.map((p) => p[1]), ...(y.fromZero ? [0] : [])]), 0.05);
  if (y.fromZero) yRange[0] = 0;

  const box = chart(height, `${y.title} against ${x.title}`, (box, width) => {
    const root = box.appendChild(svg("svg", {}));
    const { toX, toY, top, bottom } =
      drawAxes(root, width, height, { ...x, range: xRange }, { ...y, range: yRange });
    for (const mark of marks) {
      root.append(
        svg("line", { class: "mark", x1: toX(mark.x), x2: toX(mark.x), y1: top, y2: bottom }),
        svg("text", { class: "mark", x: toX(mark.x), y: top - 4, "text-anchor": "middle" }, mark.label));
    }
    return series.flatMap((line) => {
      const shown = (value, axis) => (axis.integers ? whole(value) : figure(value));
      const spots = line.points.map(([a, b]) => ({
        x: toX(a), y: toY(b),
        text: () => `${x.title}: ${shown(a, x)}\n${line.name ?? y.title}: ${shown(b, y)}`,
      }));
      const colour = line.colour ?? "var(--blue)";
      root.append(svg("polyline", {
        class: "series", style: `stroke: ${colour}`,
        points: spots.map((spot) => `${spot.x},${spot.y}`).join(" "),
      }));
      for (const spot of spots.length <= 40 ? spots : []) {
        root.append(svg("circle", { cx: spot.x, cy: spot.y, r: 3, style: `fill: ${colour}` }));
      }
      return spots;
    });
  });
  const named = series.length > 1 && series.length <= 10 ? series : [];
  return html("div", {}, box, html("div", { class: "legend" },
    ...named.map((line) => html("span", {}, dot(line.colour), line.name))));
}
