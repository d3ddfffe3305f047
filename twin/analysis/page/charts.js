// Draws the charts of twin/analysis/charts/chart.py as SVG.
const WIDTH = 560, PLOT_HEIGHT = 240, LEFT = 66, RIGHT = 14, TEXT_ROW = 15, SEED_ROW = 10;
const GLYPHS = { training: "|", rejected: "▽", swap: "▼", diverged: "✕", drift: "◆", fallback: "■", restored: "○" };

function html(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function svg(tag, parent, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

const rounded = (value) => String(Number(value.toPrecision(4)));

function extent(values, padding) {
  const known = values.filter((value) => value !== null);
  const low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
  const high = known.reduce((a, b) => Math.max(a, b), low);
  const room = padding * (high - low) || 0.05 * Math.abs(low) || 1;
  return [low >= 0 ? Math.max(low - room, 0) : low - room, high + room];
}

function ticksIn([low, high]) {
  const rough = (high - low) / 6, decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, k) => Number(((first + k) * step).toPrecision(10)));
}

// The scales, and the rows that lie above and beneath the curves.
function frameOf(chart, curves, lanes) {
  const xs = chart.x_range ?? (chart.ticks ? [-0.5, chart.ticks.length - 0.5] : extent(curves.flatMap((c) => c.x), 0.04));
  const hasZero = chart.baseline !== null || curves.some((curve) => curve.shape === "bars");
  const ys = extent([...curves.flatMap((c) => [...c.y, ...(c.low ?? []), ...(c.high ?? [])]), hasZero ? 0 : null], 0.04);
  const top = 24 + (chart.events.length ? TEXT_ROW : 0), bottom = top + PLOT_HEIGHT;
  const floor = bottom + lanes.reduce((sum, lane) => sum + TEXT_ROW + SEED_ROW * lane.rows.length + 4, 0);
  const letters = Math.max(0, ...(chart.ticks ?? []).map((name) => Math.min(name.length, 24)));
  const slant = chart.ticks && 7 * letters * chart.ticks.length > WIDTH - LEFT ? 5 * letters : 0;
  return {
    xs, ys, top, bottom, floor, slant, height: floor + 42 + slant,
    x: (value) => LEFT + (WIDTH - LEFT - RIGHT) * (value - xs[0]) / (xs[1] - xs[0]),
    y: (value) => bottom - PLOT_HEIGHT * (value - ys[0]) / (ys[1] - ys[0]),
  };
}

function drawAxes(canvas, chart, { xs, ys, x, y, top, bottom, floor, slant, height }) {
  const line = (x1, y1, x2, y2, stroke) => svg("line", canvas, { x1, y1, x2, y2, stroke });
  for (const value of ticksIn(ys)) {
    line(LEFT, y(value), WIDTH - RIGHT, y(value), "#eee");
    svg("text", canvas, { x: LEFT - 5, y: y(value) + 4, "text-anchor": "end" }, value);
  }
  for (const value of chart.ticks?.keys() ?? ticksIn(xs)) {
    line(x(value), top, x(value), bottom, "#eee");
    const place = `translate(${x(value)} ${floor + 15}) rotate(${slant ? -40 : 0})`;
    svg("text", canvas, { transform: place, "text-anchor": slant ? "end" : "middle" }, chart.ticks?.[value].slice(-24) ?? value);
  }
  line(LEFT, floor, WIDTH - RIGHT, floor, "#555");
  line(LEFT, top, LEFT, bottom, "#555");
  svg("text", canvas, { x: LEFT, y: 14 }, chart.title.length > 75 ? `…${chart.title.slice(-74)}` : chart.title);
  svg("text", canvas, { x: (LEFT + WIDTH) / 2, y: height - 6, "text-anchor": "middle" }, chart.x_label);
  chart.y_label.split("\n").forEach((text, row) => svg("text", canvas,
    { transform: `translate(${11 + 13 * row} ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, text));
  if (chart.baseline !== null) line(LEFT, y(0), WIDTH - RIGHT, y(0), data.colours[chart.baseline]);
}

function pathOf({ x, y }, xs, ys, shape) {
  return xs.map((value, k) => {
    if (ys[k] === null) return "";
    if (k === 0 || ys[k - 1] === null) return `M${x(value)} ${y(ys[k])}`;
    return shape === "steps" ? `H${x(value)}V${y(ys[k])}` : `L${x(value)} ${y(ys[k])}`;
  }).join("");
}

function drawCurve(canvas, frame, curve, place, count) {
  const { x, y } = frame, colour = data.colours[curve.policy];
  const group = svg("g", canvas, { "data-policy": curve.policy, fill: colour });
  const stroke = (d, width) => svg("path", group, { d, fill: "none", stroke: colour, "stroke-width": width });
  if (curve.shape === "bars") {
    const width = 0.8 * (x(1) - x(0)) / count;
    return curve.y.forEach((value, k) => svg("rect", group,
      { x: x(curve.x[k] - 0.4) + place * width, y: y(value), width, height: y(0) - y(value) }));
  }
  if (curve.low && !curve.is_marked && !curve.low.includes(null)) {
    const outline = pathOf(frame, [...curve.x, ...curve.x.toReversed()], [...curve.low, ...curve.high.toReversed()]);
    svg("path", group, { d: outline, opacity: 0.5 / (1 + count) });
  }
  if (curve.shape !== "none") stroke(pathOf(frame, curve.x, curve.y, curve.shape), 1.7);
  curve.y.forEach((value, k) => {
    if (!curve.is_marked || value === null || (curve.shape === "steps" && k === 0)) return;
    svg("circle", group, { cx: x(curve.x[k]), cy: y(value), r: curve.y.length > 60 ? 1.5 : 3 });
    if ((curve.low?.[k] ?? null) !== null) stroke(`M${x(curve.x[k])} ${y(curve.low[k])}V${y(curve.high[k])}`, 1.2);
  });
}

// Events get numbers, which the caption explains. Those too close to tell apart share one label.
function drawEvents(canvas, chart, { x, top, floor }) {
  let label = null, first = 0, end = -Infinity;
  chart.events.forEach(([time], k) => {
    svg("line", canvas, { x1: x(time), x2: x(time), y1: top - 4, y2: floor, stroke: "#666", "stroke-dasharray": "4 3" });
    if (x(time) > end) [label, first] = [svg("text", canvas, { x: x(time) - 4, y: top - 7 }), k];
    label.textContent = first === k ? k + 1 : `${first + 1}–${k + 1}`;
    end = x(chart.events[first][0]) + 44;
  });
}

function drawLanes(canvas, lanes, { x, bottom }) {
  let y = bottom;
  for (const lane of lanes) {
    const colour = data.colours[lane.policy];
    svg("text", canvas, { x: LEFT + 2, y: (y += TEXT_ROW), style: `fill: ${colour}; font-size: 11px` }, lane.title);
    for (const row of lane.rows) {
      const level = (y += SEED_ROW) - 2;
      svg("line", canvas, { x1: LEFT, x2: WIDTH - RIGHT, y1: level, y2: level, stroke: colour, "stroke-width": 0.5 });
      for (const [from, to] of row.fallback_s) svg("rect", canvas, { x: x(from), y: level - 3, width: x(to) - x(from), height: 6, fill: "#ccc" });
      for (const [kind, times] of Object.entries(row.decisions_s)) {
        for (const time of times) {
          const style = `fill: ${["training", "swap", "rejected"].includes(kind) ? colour : "#222"}; font-size: 10px`;
          const mark = svg("text", canvas, { x: x(time), y: level + 3.5, "text-anchor": "middle", style }, GLYPHS[kind]);
          svg("title", mark, {}, `${data.decisions[kind]} at ${time} s`);
        }
      }
    }
    y += 4;
  }
}

// Each curve's value at the observed x that is nearest to the pointer.
function valuesNear(curves, wanted) {
  const at = curves.flatMap((curve) => curve.x).reduce((a, b) => (Math.abs(b - wanted) < Math.abs(a - wanted) ? b : a));
  const lines = curves.flatMap((curve) => {
    const k = curve.x.findLastIndex((value, place) => curve.y[place] !== null && (curve.shape === "steps" ? value <= at : value === at));
    if (k < 0) return [];
    const interval = (curve.low?.[k] ?? null) === null ? "" : ` (${rounded(curve.low[k])} to ${rounded(curve.high[k])})`;
    return [{ policy: curve.policy, value: curve.y[k], text: `${curve.policy}: ${rounded(curve.y[k])}${interval}` }];
  });
  return { at, lines: lines.sort((a, b) => b.value - a.value) };
}

function withSwatch(element, policy, text) {
  html("span", element, { className: "swatch" }).style.borderColor = data.colours[policy];
  element.append(text);
  return element;
}

function addReadout(figure, canvas, chart, curves, frame) {
  const box = html("div", figure, { className: "readout", hidden: true });
  const ruler = svg("line", canvas, { y1: frame.top, y2: frame.bottom });
  canvas.onpointerleave = () => { box.hidden = true; ruler.removeAttribute("stroke"); };
  canvas.onpointermove = (event) => {
    const { left, width } = canvas.getBoundingClientRect(), pixel = (event.clientX - left) * WIDTH / width;
    const { at, lines } = valuesNear(curves, frame.xs[0] + (frame.xs[1] - frame.xs[0]) * (pixel - LEFT) / (WIDTH - LEFT - RIGHT));
    box.replaceChildren(`${chart.x_label.split(";")[0]}: ${chart.ticks?.[at] ?? at}`);
    for (const line of lines) withSwatch(html("div", box), line.policy, line.text);
    Object.assign(box.style, pixel > WIDTH / 2 ? { left: "12%", right: "" } : { left: "", right: 0 });
    box.hidden = false;
    for (const [name, value] of [["x1", frame.x(at)], ["x2", frame.x(at)], ["stroke", "#888"]]) ruler.setAttribute(name, value);
  };
}

function drawLegend(figure, chart, curves, lanes) {
  const legend = html("div", figure, { className: "legend" });
  for (const { policy, note } of curves) {
    const button = html("button", legend, { type: "button", onclick: () => toggle(policy) });
    withSwatch(button, policy, note ? `${policy} (${note})` : policy).setAttribute("aria-pressed", !hidden.has(policy));
  }
  if (chart.baseline !== null) withSwatch(html("span", legend), chart.baseline, `${chart.baseline} (zero)`);
  const rows = lanes.flatMap((lane) => lane.rows);
  const marks = Object.keys(GLYPHS).filter((kind) => rows.some((row) => kind in row.decisions_s));
  const keys = [...chart.not_drawn, ...marks.map((kind) => `${GLYPHS[kind]} ${data.decisions[kind]}`)];
  if (rows.some((row) => row.fallback_s.length)) keys.push("grey: the fallback serves");
  for (const textContent of keys) html("span", legend, { textContent });
}

// Of a sweep over several keys, the curves through the point with these keys are drawn.
function drawChart(parent, chart, keys) {
  const own = chart.curves.filter((curve) => Object.entries(curve.at).every(([key, value]) => keys[key] === value));
  const [curves, lanes] = [own, chart.lanes].map((all) => all.filter((each) => !hidden.has(each.policy)));
  const held = Object.entries(own[0]?.at ?? {}).map((pair) => pair.join(" = ")).join(", ");
  const figure = html("figure", parent, { id: chart.name }), frame = frameOf(chart, curves, lanes);
  const canvas = svg("svg", figure, { viewBox: `0 0 ${WIDTH} ${frame.height}`, role: "img", "aria-label": chart.caption });
  drawAxes(canvas, { ...chart, title: chart.title || held }, frame);
  const plot = svg("svg", canvas, { width: WIDTH - RIGHT + 4, height: frame.height });
  curves.forEach((curve, place) => drawCurve(plot, frame, curve, place, curves.length));
  drawEvents(canvas, chart, frame);
  drawLanes(canvas, lanes, frame);
  if (curves.length) addReadout(figure, canvas, chart, curves, frame);
  drawLegend(figure, chart, own, lanes);
  const events = chart.events.map(([time, words], k) => ` Event ${k + 1}, at ${rounded(time)} s: ${words}.`);
  html("figcaption", figure, { textContent: chart.caption + events.join("") });
}
