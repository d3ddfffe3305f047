// Replays the frames of twin/analysis/replay.py, with a map for each policy.
const SIZE = 900, TRAIL = 12;

class Replay {
  constructor(frames, parent) {
    this.frames = frames;
    this.cells = frames.cells ?? [[0, 0, 0]];
    const places = frames.places.filter(Boolean);
    this.middle = [0, 1].map((axis) => this.cells.reduce((sum, cell) => sum + cell[axis], 0) / this.cells.length);
    this.reach = places.reduce((most, [x, y]) => Math.max(most, Math.hypot(x - this.middle[0], y - this.middle[1])), 1);
    this.isRound = Boolean(frames.cells) || places.some(([x]) => x < -0.1 * this.reach);
    this.origin = [SIZE * (this.isRound ? 0.5 : 0.25), SIZE / 2];
    this.radius = SIZE / 2 - 40;
    this.ground = Object.assign(new Image(), { onload: () => this.draw(this.frame) });
    if (frames.map) this.ground.src = `data:image/png;base64,${frames.map.picture}`;
    this.panels = frames.policies.map((policy) => this.panel(policy, parent));
  }

  get note() {
    const { seed, cells, map, mapped, ues, allUes, leftOut } = this.frames;
    return [
      `Seed ${seed}, seen from above, with ${cells ? "the first cell's " : ""}boresight to the right.`,
      `A lobe is one UE's beam in azimuth, in ${cells ? "its cell's" : "that UE's"} colour, and a dot grows with the UE's rate.`,
      map && "Buildings are grey. Sionna RT's own cities rest on data © OpenStreetMap contributors.",
      !mapped && "This channel has no positions, so each UE is drawn in its strongest direction.",
      allUes > ues && `The first ${ues} of ${allUes} UEs are drawn.`,
      leftOut.length && `There are no frames of this seed for ${leftOut.join(", ")}.`,
    ].filter(Boolean).join(" ");
  }

  panel(policy, parent) {
    const figure = html("figure", parent), caption = html("figcaption", figure), label = html("span", caption);
    const button = html("button", caption, { type: "button", className: "screen", textContent: "Enlarge" });
    const canvas = html("canvas", figure, { width: SIZE, height: SIZE });
    caption.style.borderColor = data.colours[policy.name];
    canvas.onclick = button.onclick = () => {
      button.textContent = figure.classList.toggle("large") ? "Shrink" : "Enlarge";
      figure.scrollIntoView({ block: "nearest" });
    };
    const levels = Uint8Array.from(atob(policy.patterns), (letter) => letter.charCodeAt(0));
    return { policy, figure, label, levels, peak: levels.reduce((a, b) => Math.max(a, b), 1), pen: canvas.getContext("2d") };
  }

  pixel([x, y]) {
    const scale = this.radius / this.reach;
    return [this.origin[0] + (x - this.middle[0]) * scale, this.origin[1] - (y - this.middle[1]) * scale];
  }

  colour(row, alpha) {
    const { cells, servedBy, ues } = this.frames;
    return `hsla(${(cells ? servedBy[row] : row % ues) * 137.5}, 70%, 40%, ${alpha})`;
  }

  outline(pen, points) {
    pen.beginPath();
    for (const point of points) pen.lineTo(...this.pixel(point));
  }

  drawGround(pen) {
    const { map, cells, mapped } = this.frames, [x, y] = this.origin, span = this.isRound ? Math.PI : Math.PI / 2;
    pen.clearRect(0, 0, SIZE, SIZE);
    if (map) {
      const side = 2 * map.reach_m * this.radius / this.reach;
      pen.drawImage(this.ground, ...this.pixel([-map.reach_m, map.reach_m]), side, side);
    }
    Object.assign(pen, { font: "28px sans-serif", lineWidth: 3, strokeStyle: "#ddd", fillStyle: "#555" });
    for (const share of cells ? [1] : [0.5, 1]) {
      pen.beginPath();
      pen.arc(x, y, share * this.radius, -span, span);
      pen.stroke();
    }
    if (mapped) pen.fillText(`${this.reach.toFixed(0)} m`, x - 40, y - this.radius - 10);
    for (const [left, top] of this.cells.map((cell) => this.pixel(cell))) pen.fillRect(left - 7, top - 7, 14, 14);
  }

  drawBeam({ pen, levels, peak }, row) {
    const [x, y, bearing] = this.cells[this.frames.servedBy?.[row] ?? 0], count = levels.length / this.frames.places.length;
    const reach = this.reach / Math.sqrt(Math.ceil(this.cells.length / 3));
    this.outline(pen, Array.from(levels.subarray(row * count, (row + 1) * count), (level, k) => {
      const azimuth = Math.PI * (k / (count - 1) - 0.5 + bearing / 180), length = reach * level / peak;
      return [x + length * Math.cos(azimuth), y + length * Math.sin(azimuth)];
    }));
    Object.assign(pen, { fillStyle: this.colour(row, 0.15), strokeStyle: this.colour(row, 0.8) });
    pen.fill();
    pen.stroke();
  }

  // A UE's number is left out where it would cover one of the `labels`.
  drawUe({ pen, policy }, row, labels) {
    const { places, ues, cells, mapped } = this.frames;
    if (!places[row]) return;
    const trail = Array.from({ length: mapped && !cells ? TRAIL : 0 }, (_, age) => places[row - age * ues]);
    Object.assign(pen, { fillStyle: this.colour(row, 1), strokeStyle: this.colour(row, 0.35) });
    this.outline(pen, trail.filter(Boolean));
    pen.stroke();
    const [x, y] = this.pixel(places[row]), size = (6 + 8 * Math.sqrt(policy.rates[row])) * (cells ? 0.35 : 1);
    pen.beginPath();
    pen.arc(x, y, size, 0, 2 * Math.PI);
    pen.fill();
    const place = [x + size + 4, y + 10];
    if (cells || labels.some(([left, top]) => Math.abs(left - place[0]) < 32 && Math.abs(top - place[1]) < 26)) return;
    labels.push(place);
    pen.fillText(row % ues, ...place);
  }

  draw(frame) {
    const rows = Array.from({ length: this.frames.ues }, (_, ue) => frame * this.frames.ues + ue);
    this.frame = frame;
    for (const panel of this.panels) {
      const { name, sumRates } = panel.policy, labels = [];
      panel.figure.hidden = hidden.has(name);
      panel.label.textContent = `${name}: ${sumRates[frame].toFixed(1)} bit/s/Hz`;
      this.drawGround(panel.pen);
      for (const row of rows) this.drawBeam(panel, row);
      for (const row of rows) this.drawUe(panel, row, labels);
    }
  }
}
