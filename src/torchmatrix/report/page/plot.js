/** Draws one comparison's error and bound in each cell, on a logarithmic scale. */
function plot(series, available) {
  const points = series.points
    .map((point, cell) => point && { cell, error: point[0], bound: point[1], worst: point[2] })
    .filter(Boolean);
  const labels = points.map((point) => data.cells[point.cell].label);
  const lines = Math.max(...labels.map((label) => label.length));
  const [left, top, height] = [52, 34, 200];
  const step = Math.max(18, Math.min(170, (available - left - 10) / points.length));
  const upright = step > 6.2 * Math.max(...labels.flat().map((line) => line.length));
  const labelHeight = upright
    ? 14 * lines + 14
    : 6.2 * Math.max(...labels.map((label) => shortLabel(label).length)) + 16;

  const values = points.flatMap((point) => [Number(point.error), Number(point.bound)]);
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = powers.length ? Math.ceil(Math.min(...powers)) - 1 : -1;
  const high = powers.length ? Math.floor(Math.max(...powers)) + 1 : 0;
  const x = (position) => left + step * (position + 0.5);
  // Zero lies on the floor; NaN and infinity lie on the ceiling.
  const y = (text) => {
    const value = Number(text);
    if (Number.isNaN(value)) return top;
    return top + height * (value > 0 ? (high - Math.log10(value)) / (high - low) : 1);
  };
  const right = left + step * points.length;

  const rules = [];
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 8)) {
    const level = y(10 ** power);
    rules.push(
      svg("line", { class: "rule", x1: left, x2: right, y1: level, y2: level }),
      svg("text", { x: left - 8, y: level + 4, "text-anchor": "end" }, `1e${power}`),
    );
  }
  const marks = points.map((point, position) => {
    const [centre, error, bound] = [x(position), y(point.error), y(point.bound)];
    const within = point.bound === "inf" || Number(point.error) <= Number(point.bound);
    const floor = top + height + 10;
    const worst = point.worst ? `, worst at ${point.worst}` : "";
    return svg(
      "g",
      {},
      svg("title", {}, `${data.cells[point.cell].id}: error ${point.error}, bound ${point.bound}${worst}`),
      svg("line", { class: "bound", x1: centre - step / 2, x2: centre + step / 2, y1: bound, y2: bound }),
      within
        ? svg("circle", { class: "within", cx: centre, cy: error, r: 4 })
        : svg("path", { class: "beyond", d: `M${centre} ${error - 6}l6 11h-12z` }),
      step > 56 && svg("text", { x: centre, y: error - 10, "text-anchor": "middle" }, point.error),
      upright
        ? labels[position].map((line, row) =>
            svg("text", { x: centre, y: floor + 8 + 14 * row, "text-anchor": "middle" }, line))
        : svg(
            "text",
            { transform: `translate(${centre + 4} ${floor}) rotate(-90)`, "text-anchor": "end" },
            shortLabel(labels[position]),
          ),
    );
  });
  const trend = points.map((point, position) => `${x(position)},${y(point.error)}`).join(" ");
  const summary = points.map((point) => `${data.cells[point.cell].id}: ${point.error} against ${point.bound}`);
  return svg(
    "svg",
    { width: Math.max(right + 10, 340), height: top + height + labelHeight, role: "img", "aria-label": summary.join("; ") },
    plotLegend(left),
    rules,
    svg("polyline", { class: "trend", points: trend }),
    marks,
  );
}

function plotLegend(left) {
  return svg(
    "g",
    { transform: `translate(${left} 10)` },
    svg("circle", { class: "within", cx: 4, cy: 0, r: 4 }),
    svg("text", { x: 14, y: 4 }, "error"),
    svg("line", { class: "bound", x1: 60, x2: 82, y1: 0, y2: 0 }),
    svg("text", { x: 88, y: 4 }, "bound"),
    svg("path", { class: "beyond", d: "M144 -6l6 11h-12z" }),
    svg("text", { x: 156, y: 4 }, "error over the bound"),
  );
}

/** Joins a cell's versions without their axes' names, where there is room for one line only. */
function shortLabel(label) {
  return label.map((line) => line.split(" ").pop()).join(" / ");
}
