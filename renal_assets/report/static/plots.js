// Small plots of one score across the cohort, from cohort.js.
(() => {
  const { biopsies, scores, variables, lost } = window.renal.cohort;

  function add(parent, tag, attributes = {}, text = "") {
    const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return node;
  }
  const canvas = (parent, width, height) => add(parent, "svg", { width, height, viewBox: `0 0 ${width} ${height}` });
  const short = (value) => String(Number(Number(value.toFixed(4)).toPrecision(3)));
  const jitter = (index) => ((index * 0.618) % 1) - 0.5;

  function scale(values, from, to) {
    const low = Math.min(...values), high = Math.max(...values);
    const place = (value) => from + (to - from) * (high > low ? (value - low) / (high - low) : 0.5);
    return Object.assign(place, { low, high });
  }

  function ticks({ low, high }) {
    if (high === low) return [low];
    const power = 10 ** Math.floor(Math.log10((high - low) / 3));
    const step = power * [1, 2, 5, 10].find((times) => (high - low) / (power * times) <= 6);
    const first = Math.ceil(low / step);
    return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
  }

  function dot(svg, index, cx, cy, fill) {
    const [label, href] = biopsies[index];
    const link = add(svg, "a", { href: document.body.dataset.root + href, tabindex: -1 });
    add(add(link, "circle", { cx, cy, r: 4.5, fill, stroke: "#333", "stroke-width": 0.5 }), "title", {}, label);
  }

  for (const cell of document.querySelectorAll("[data-strip]")) {
    const values = scores[cell.dataset.strip].map(([, score]) => score);
    const width = Math.min(460, cell.clientWidth - 20), svg = canvas(cell, width, 22), x = scale(values, 60, width - 60);
    add(svg, "path", { d: values.map((value) => `M${x(value)} 5v12`).join(""), stroke: "#9aa5ad" });
    add(svg, "circle", { cx: x(Number(cell.dataset.score)), cy: 11, r: 6, fill: cell.dataset.colour, stroke: "#000" });
    add(svg, "text", { x: 50, y: 15, "text-anchor": "end" }, short(x.low));
    add(svg, "text", { x: width - 50, y: 15 }, short(x.high));
  }

  for (const box of document.querySelectorAll("[data-spread]")) {
    const points = scores[box.dataset.spread] ?? [];
    const width = Math.min(900, box.clientWidth), svg = canvas(box, width, 80), x = scale(points.map(([, score]) => score), 30, width - 30);
    for (const [index, score] of points) dot(svg, index, x(score), 30 + 40 * jitter(index), box.dataset.colour);
    add(svg, "path", { d: `M20 60H${width - 20}`, stroke: "#9aa5ad" });
    for (const tick of ticks(x)) add(svg, "text", { x: x(tick), y: 75, "text-anchor": "middle" }, short(tick));
  }

  for (const box of document.querySelectorAll("[data-scatter]")) {
    const { levels, values } = variables[box.dataset.variable];
    const areLong = levels?.some((level) => new TextEncoder().encode(level).length > 10);
    const leftOut = new Set(lost[box.dataset.sample]);
    const points = scores[box.dataset.scatter].filter(([index]) => (values[index] ?? null) !== null && !leftOut.has(index));
    const height = (index) => (levels ? levels.indexOf(String(values[index])) + 0.4 * jitter(index) : values[index]);
    const svg = canvas(box, 340, 220), x = scale(points.map(([, score]) => score), 84, 326);
    const y = scale(levels ? [-0.4, levels.length - 0.6] : points.map(([index]) => height(index)), 178, 10);
    add(svg, "path", { d: "M74 4V186H336", stroke: "#9aa5ad", fill: "none" });
    for (const tick of ticks(x)) add(svg, "text", { x: x(tick), y: 200, "text-anchor": "middle" }, short(tick));
    for (const tick of levels ? levels.keys() : ticks(y)) {
      const label = levels ? (areLong ? `(${tick + 1})` : levels[tick]) : short(tick);
      add(svg, "text", { x: 70, y: y(tick) + 4, "text-anchor": "end" }, label);
    }
    if (areLong) box.append(window.renal.element("p", { className: "small" }, levels.map((level, index) => `(${index + 1}) ${level}`).join("; ")));
    add(svg, "text", { x: 205, y: 216, "text-anchor": "middle" }, "score");
    for (const [index, score] of points) dot(svg, index, x(score), y(height(index)), box.dataset.colour);
  }
})();
