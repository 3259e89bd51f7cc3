// Plots a column's histogram and retention curves. Grid points are evenly spaced on the x axis.

const MARGIN = { left: 64, right: 64, top: 26, bottom: 42 };
const PLOT_HEIGHT = 250;
const STACK_ORDER = ["alone", "stopped", "kept"];

function createSvgElement(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// Returns the fractional index of `value` in `grid`.
function getGridPosition(grid, value) {
  const nextIndex = grid.findIndex((point) => point >= value);
  if (nextIndex <= 0) return nextIndex ? grid.length - 1 : 0;
  return nextIndex - (grid[nextIndex] - value) / (grid[nextIndex] - grid[nextIndex - 1]);
}

// Greedily selects the `ticks` that are at least `minDistance` pixels apart.
function selectTicks(ticks, toPixel, minDistance) {
  const selectedTicks = [];
  for (const tick of ticks)
    if (selectedTicks.every((otherTick) => Math.abs(toPixel(otherTick) - toPixel(tick)) >= minDistance))
      selectedTicks.push(tick);
  return selectedTicks;
}

// Returns the fraction within `bound` at each grid point. `weighting` is micro (per document) or macro (per source).
function computeRetentionCurve(column, bound, weighting) {
  column.weights ??= {};
  if (!column.weights[weighting]) {
    const weights = (column.weights[weighting] = new Float64Array(column.levels.length));
    column.codes.forEach((code, row) => {
      weights[code] +=
        1 / (weighting === "micro" ? data.count : data.sourceSizes[data.source_of[row]] * data.sources.length);
    });
  }
  let [code, cumulativeWeight] = [0, 0];
  return column.grid.map((point) => {
    while (bound === "min" ? column.levels[code] < point : column.levels[code] <= point)
      cumulativeWeight += column.weights[weighting][code++];
    return bound === "min" ? 1 - cumulativeWeight : cumulativeWeight;
  });
}

// Counts rows per bin. Bins are right-closed, or left-closed if `isLowerBound`, so a bound on the grid
// never splits a bin. The first and last bins include all values outside the grid.
function computeHistogram({ grid, levels, codes }, isLowerBound, actions, affectedRows) {
  const bars = Array.from({ length: grid.length + 1 }, () => ({ alone: 0, stopped: 0, kept: 0 }));
  let index = 0;
  const barByLevel = Array.from(levels, (value) => {
    while (isLowerBound ? grid[index] <= value : grid[index] < value) index++;
    return bars[index];
  });
  codes.forEach(
    (code, row) => barByLevel[code][affectedRows.has(row) ? "alone" : isKept(actions[row]) ? "kept" : "stopped"]++,
  );
  return bars;
}

function renderPlot(name, settings, actions, affectedRows, width) {
  const column = data.columns[name];
  const { grid } = column;
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, PLOT_HEIGHT - MARGIN.bottom];
  const positionToX = (position) => left + (position * (right - left)) / Math.max(grid.length - 1, 1);
  const valueToX = (value) => positionToX(getGridPosition(grid, value));
  const fractionToY = (fraction) => bottom - fraction * (bottom - top);
  const createLabel = (x, y, anchor, text) => createSvgElement("text", { x, y, "text-anchor": anchor }, text);
  const bounds = BOUNDS.filter((bound) => bound in settings);
  const bars = computeHistogram(column, "min" in settings, actions, affectedRows);
  const sumCounts = (bar, kinds) => kinds.reduce((sum, kind) => sum + bar[kind], 0);
  const maxCount = Math.max(...bars.map((bar) => sumCounts(bar, STACK_ORDER)));
  // A square-root scale keeps the tails visible, which is where bounds are usually set.
  const countToY = (count) => fractionToY(Math.sqrt(count / maxCount));

  const shapes = [
    createLabel(0, 12, "start", "Documents (square-root scale)"),
    createLabel(width / 2, PLOT_HEIGHT - 4, "middle", name),
  ];
  const countTicks = [1, 5, 2].flatMap((factor) => [0, 1, 2, 3, 4, 5, 6].map((power) => factor * 10 ** power));
  for (const count of selectTicks([0, ...countTicks.filter((count) => count <= maxCount)], countToY, 22)) {
    shapes.push(
      createSvgElement("line", {
        class: "grid",
        x1: left - 10,
        x2: right + 10,
        y1: countToY(count),
        y2: countToY(count),
      }),
      createLabel(left - 14, countToY(count) + 4, "end", formatInteger(count)),
    );
  }
  bars.forEach((bar, position) => {
    const barLeft = Math.max(positionToX(position - 1), left - 8);
    const barWidth = Math.max(Math.min(positionToX(position), right + 8) - barLeft - 0.6, 1);
    STACK_ORDER.forEach((kind, index) => {
      const y = countToY(sumCounts(bar, STACK_ORDER.slice(index)));
      if (bar[kind])
        shapes.push(
          createSvgElement("rect", { class: kind, x: barLeft + 0.3, y, width: barWidth, height: bottom - y }),
        );
    });
  });
  for (const tick of selectTicks(
    column.ticks,
    valueToX,
    14 + 7 * Math.max(...column.ticks.map((tick) => formatNumber(tick).length)),
  )) {
    shapes.push(
      createSvgElement("line", { class: "tick", x1: valueToX(tick), x2: valueToX(tick), y1: bottom, y2: bottom + 5 }),
      createLabel(valueToX(tick), bottom + 18, "middle", formatNumber(tick)),
    );
  }
  if (bounds.length) {
    shapes.push(createLabel(width, 12, "end", "Share within the limit"));
    for (const fraction of [0, 0.25, 0.5, 0.75, 1])
      shapes.push(createLabel(right + 14, fractionToY(fraction) + 4, "start", `${fraction * 100}%`));
  }
  for (const bound of bounds) {
    for (const weighting of ["macro", "micro"]) {
      const points = computeRetentionCurve(column, bound, weighting).map((fraction, position) => [
        positionToX(position),
        fractionToY(fraction),
      ]);
      shapes.push(createSvgElement("polyline", { class: weighting, points: points.join(" ") }));
    }
    const x = valueToX(settings[bound]);
    shapes.push(createSvgElement("line", { class: "bound", x1: x, x2: x, y1: top - 6, y2: bottom + 4 }));
    if (settings[bound] > grid.at(-1)) {
      shapes.push(createLabel(x - 6, bottom - 8, "end", `${bound} ${formatNumber(settings[bound])} →`));
    }
  }
  return shapes;
}
