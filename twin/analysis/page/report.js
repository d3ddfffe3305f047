// What the reader has chosen: a point, the hidden policies and the replay's time.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent), hidden = new Set();
const MAIN_FIGURES = ["rate-over-time", "paired-gain"];
const slider = byId("time"), chooser = byId("point");
let number = data.first, replay = null, timer = null;

function emptied(id) {
  byId(id).replaceChildren();
  return byId(id);
}

const notHere = (what) => `This sweep is too large to hold every point's ${what}. To see them, run twin report with --point ${number}.`;

function showFigures() {
  const { keys, charts, pictures, verdict } = data.points[number], scrolled = window.scrollY;
  const [sweep, about, main, more] = ["sweep-figures", "at-point", "main-figures", "more-figures"].map(emptied);
  for (const chart of data.sweep) drawChart(sweep, chart, keys);
  if (chooser) {
    html("h3", about, { textContent: `At ${chooser.value}` });
    const list = html("ul", about);
    for (const textContent of charts ? verdict : [...verdict, notHere("figures")]) html("li", list, { textContent });
  }
  for (const chart of [...(charts ?? []), ...data.overall]) drawChart(MAIN_FIGURES.includes(chart.name) ? main : more, chart, keys);
  for (const { image, caption } of pictures ?? []) {
    const figure = html("figure", more);
    html("img", figure, { src: image, alt: caption });
    html("figcaption", figure, { textContent: caption });
  }
  window.scrollTo(0, scrolled);
}

function showFrame() {
  replay?.draw(Number(slider.value));
  byId("clock").textContent = replay ? `${replay.frames.times[slider.value].toFixed(2)} s` : "";
}

function showPoint() {
  const frames = data.points[number].replay, maps = emptied("maps");
  replay = frames ? new Replay(frames, maps) : null;
  byId("replay-note").textContent = replay?.note ?? (frames === null ? "This run has no frames." : notHere("maps"));
  slider.parentElement.hidden = !replay;
  if (replay) Object.assign(slider, { max: frames.times.length - 1, value: frames.times.length >> 1 });
  showFigures();
  showFrame();
}

function toggle(policy) {
  if (!hidden.delete(policy)) hidden.add(policy);
  showFigures();
  showFrame();
}

byId("play").onclick = ({ target }) => {
  timer = timer ? clearInterval(timer) : setInterval(() => {
    slider.value = (Number(slider.value) + 1) % (Number(slider.max) + 1);
    showFrame();
  }, 150);
  target.textContent = timer ? "Pause" : "Play";
};
slider.oninput = showFrame;
if (chooser) {
  chooser.selectedIndex = number;
  chooser.onchange = () => { number = chooser.selectedIndex; showPoint(); };
}
showPoint();
