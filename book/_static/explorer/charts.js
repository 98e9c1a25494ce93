// Draws the three charts. Each row is a confidence interval, under its label and numbers.
/* global d3, Plot, explorerResults, explorerWording */

const explorerCharts = (function () {
  const { colours } = explorerResults;
  const { strategyLabels, formatNumber, formatInterval, formatStrategy } = explorerWording;
  // The longest line of text needs this width. A narrower screen scales the chart down.
  const MIN_WIDTH_PX = 320;
  const LINE_HEIGHT_PX = 18;
  // The white outline separates text from the rules behind it.
  const OUTLINED_TEXT = { fill: "currentColor", stroke: "white", strokeWidth: 5 };

  function drawHairline(path) {
    path.moveTo(0, -10);
    path.lineTo(0, 10);
  }

  // `labelOffset` raises the labels above the line of the numbers, in pixels.
  function drawIntervals(
    rows,
    { width, axisLabel, getLabel, colour, reference, formatRow = formatInterval, rowHeight = 46, labelOffset = 0, marks = [] },
  ) {
    const textAboveBar = { ...OUTLINED_TEXT, y: getLabel, dy: -19 };
    const chart = Plot.plot({
      width: Math.max(width, MIN_WIDTH_PX),
      height: 60 + labelOffset + rowHeight * rows.length,
      margin: 12,
      marginTop: 16 + labelOffset,
      marginBottom: 46,
      ariaLabel: `${axisLabel}. ${rows.map((row) => `${getLabel(row)}: ${formatRow(row)}`).join(". ")}.`,
      x: {
        label: axisLabel,
        labelAnchor: "center",
        labelArrow: false,
        labelOffset: 38,
        tickSpacing: 80,
        inset: 14,
      },
      y: { type: "point", domain: rows.map(getLabel), axis: null },
      marks: [
        Plot.ruleY(rows, { y: getLabel, stroke: "#ddd" }),
        Plot.ruleX([reference], { strokeDasharray: "4 3", className: "reference" }),
        Plot.ruleY(rows, {
          y: getLabel,
          x1: "low",
          x2: "high",
          stroke: colour,
          strokeWidth: 14,
          strokeOpacity: 0.7,
          className: "bars",
        }),
        // A hairline, because a dot would hide a narrow interval.
        Plot.vector(rows, {
          y: getLabel,
          x: "estimate",
          shape: { draw: drawHairline },
          anchor: "start",
          strokeWidth: 1,
          className: "estimates",
        }),
        ...marks,
        Plot.text(rows, {
          ...textAboveBar,
          dy: textAboveBar.dy - labelOffset,
          text: getLabel,
          frameAnchor: "left",
          fontWeight: 600,
          className: "labels",
        }),
        Plot.text(rows, { ...textAboveBar, text: formatInterval, frameAnchor: "right", className: "numbers" }),
      ],
    });
    chart.setAttribute("role", "img");
    return chart;
  }

  const drawRanking = (rows, bayesRisk, width) =>
    drawIntervals(rows, {
      width,
      axisLabel: "Mean test RMSE (score points); lower is better",
      getLabel: (row) => strategyLabels[row.strategy],
      colour: (row) => colours[row.strategy],
      reference: bayesRisk,
    });

  const drawPair = (row, width) =>
    drawIntervals([row], {
      width,
      axisLabel: "Paired difference in RMSE (score points)",
      getLabel: () => `${strategyLabels[row.first]} minus ${formatStrategy(row.second)}`,
      colour: "#888",
      reference: 0,
      // On a phone, this label and the numbers do not fit on one line.
      labelOffset: LINE_HEIGHT_PX,
    });

  function drawBlocks(rows, width) {
    const getLabel = (row) => `${row.block} ${row.contrast}`;
    const formatExact = (row) => `exact ${formatNumber(row.exact)}`;
    const belowBar = { y: getLabel, x: "exact", dy: 16 };
    // An exact value is written on the side of its triangle that faces the axis midpoint.
    const midpoint = d3.mean(d3.extent([0, ...rows.flatMap((row) => [row.low, row.high, row.exact])]));
    const makeExactText = (filter, textAnchor, dx) =>
      Plot.text(rows, { ...OUTLINED_TEXT, ...belowBar, text: formatExact, filter, textAnchor, dx, className: "exact-numbers" });
    return drawIntervals(rows, {
      width,
      axisLabel: "Fall in MSE (squared points); higher is better",
      getLabel,
      colour: (row) => colours[row.block],
      reference: 0,
      formatRow: (row) => `${formatInterval(row)}, ${formatExact(row)}`,
      rowHeight: 60,
      marks: [
        makeExactText((row) => row.exact < midpoint, "start", 9),
        makeExactText((row) => row.exact >= midpoint, "end", -9),
        Plot.dot(rows, { ...belowBar, symbol: "triangle", r: 3, fill: "currentColor", className: "exact" }),
      ],
    });
  }

  return { drawRanking, drawPair, drawBlocks };
})();
