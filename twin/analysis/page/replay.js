"use strict";
const data = JSON.parse(document.getElementById("frames").textContent);
const slider = document.getElementById("time");
const button = document.getElementById("play");
const SIZE = 560, TRAIL = 12;

const places = data.places.filter(Boolean);
const cells = data.cells || [[0, 0, 0]];
const middle = [0, 1].map((axis) => cells.reduce((sum, cell) => sum + cell[axis], 0) / cells.length);
const reach = places.reduce((most, [x, y]) => Math.max(most, Math.hypot(x - middle[0], y - middle[1])), 1);
const beamReach = reach / Math.sqrt(Math.ceil(cells.length / 3));
const behind = data.cells || places.some(([x]) => x < -0.1 * reach);
const origin = [behind ? SIZE / 2 : SIZE * 0.25, SIZE / 2];
const radius = SIZE / 2 - 26;
const pixel = ([x, y]) => [
  origin[0] + (x - middle[0]) * radius / reach, origin[1] - (y - middle[1]) * radius / reach];
const colourOf = (row, alpha) =>
  `hsla(${(data.cells ? data.servedBy[row] : row % data.ues) * 137.5}, 70%, 40%, ${alpha})`;

const panels = data.policies.map((policy) => {
  const figure = document.createElement("figure");
  const caption = figure.appendChild(document.createElement("figcaption"));
  const canvas = figure.appendChild(document.createElement("canvas"));
  canvas.width = canvas.height = SIZE;
  caption.style.borderColor = policy.colour;
  document.getElementById("maps").append(figure);
  const levels = Uint8Array.from(atob(policy.patterns), (letter) => letter.charCodeAt(0));
  const peak = levels.reduce((a, b) => Math.max(a, b), 1);
  return { policy, caption, levels, peak, pen: canvas.getContext("2d") };
});

const ground = new Image();
ground.addEventListener("load", draw);
if (data.map) ground.src = `data:image/png;base64,${data.map.picture}`;

function outline(pen, points) {
  pen.beginPath();
  points.forEach(([x, y]) => pen.lineTo(x, y));
}

function drawGround(pen) {
  pen.clearRect(0, 0, SIZE, SIZE);
  if (data.map) {
    const edge = data.map.reach_m, side = 2 * edge * radius / reach;
    pen.drawImage(ground, ...pixel([-edge, edge]), side, side);
  }
  pen.font = "20px sans-serif";
  pen.lineWidth = 2;
  pen.strokeStyle = "#ddd";
  pen.fillStyle = "#555";
  const span = behind ? Math.PI : Math.PI / 2;
  for (const share of data.cells ? [1] : [0.5, 1]) {
    pen.beginPath();
    pen.arc(...origin, share * radius, -span, span);
    pen.stroke();
  }
  if (data.mapped) pen.fillText(`${reach.toFixed(0)} m`, origin[0] - 66, origin[1] - radius + 6);
  if (!data.cells) pen.fillRect(origin[0] - 8, origin[1] - 14, 8, 28);
  for (const [x, y] of (data.cells || []).map(pixel)) pen.fillRect(x - 4, y - 4, 8, 8);
}

function drawBeam({ pen, levels, peak }, row) {
  const [x, y, bearing] = cells[data.cells ? data.servedBy[row] ?? 0 : 0];
  const count = levels.length / data.places.length;
  outline(pen, Array.from(levels.subarray(row * count, (row + 1) * count), (level, k) => {
    const azimuth = Math.PI * (k / (count - 1) - 0.5 + bearing / 180), length = beamReach * level / peak;
    return pixel([x + length * Math.cos(azimuth), y + length * Math.sin(azimuth)]);
  }));
  pen.fillStyle = colourOf(row, 0.15);
  pen.strokeStyle = colourOf(row, 0.8);
  pen.fill();
  pen.stroke();
}

function drawUe({ pen, policy }, frame, ue) {
  const row = frame * data.ues + ue;
  if (!data.places[row]) return;
  const trail = [];
  for (let past = Math.max(frame - TRAIL, 0); data.mapped && !data.cells && past <= frame; past++) {
    trail.push(data.places[past * data.ues + ue]);
  }
  outline(pen, trail.filter(Boolean).map(pixel));
  pen.strokeStyle = colourOf(row, 0.35);
  pen.stroke();
  const [x, y] = pixel(data.places[row]), size = (4 + 5 * Math.sqrt(policy.rates[row])) * (data.cells ? 0.35 : 1);
  pen.beginPath();
  pen.arc(x, y, size, 0, 2 * Math.PI);
  pen.fillStyle = colourOf(row, 1);
  pen.fill();
  if (!data.cells) pen.fillText(ue, x + size + 3, y + 7);
}

function draw() {
  const frame = Number(slider.value);
  document.getElementById("clock").textContent = `${data.times[frame].toFixed(2)} s`;
  for (const panel of panels) {
    const { name, sumRates } = panel.policy;
    panel.caption.textContent = `${name}: ${sumRates[frame].toFixed(1)} bit/s/Hz`;
    drawGround(panel.pen);
    for (let ue = 0; ue < data.ues; ue++) drawBeam(panel, frame * data.ues + ue);
    for (let ue = 0; ue < data.ues; ue++) drawUe(panel, frame, ue);
  }
}

let timer = null;
button.addEventListener("click", () => {
  timer = timer ? clearInterval(timer) : setInterval(() => {
    slider.value = (Number(slider.value) + 1) % data.times.length;
    draw();
  }, 150);
  button.textContent = timer ? "Pause" : "Play";
});
slider.addEventListener("input", draw);
draw();
