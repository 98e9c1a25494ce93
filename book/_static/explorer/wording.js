// Formats the results as text: labels, numbers and the summary under each chart.
/* global d3, explorerResults */

const explorerWording = (function () {
  const { decimals, replicates } = explorerResults;
  const menuLabels = {
    size: "Features in B",
    rho: "Redundancy",
    latent_corr: "A–B correlation",
    n_train: "Training samples",
    first: "First strategy",
    second: "Second strategy",
  };
  const strategyLabels = {
    early: "Early",
    intermediate: "Intermediate",
    late_mean: "Late (mean rule)",
    late_sum: "Late (sum rule)",
    blockwise: "Blockwise ridge",
    factor: "Factor",
  };
  // Above this ratio of addition to ablation, more than half of the addition is redundant.
  const MOSTLY_REDUNDANT_RATIO = 2;

  // The results are already rounded to `decimals`, so this only pads with zeros.
  const formatNumber = d3.format(`.${decimals}f`);
  const formatRatio = d3.format(".1f");
  const formatInterval = (row) =>
    `${formatNumber(row.estimate)} (${formatNumber(row.low)} to ${formatNumber(row.high)})`;
  const formatList = (items, type) => new Intl.ListFormat("en-GB", { type }).format(items);
  const formatStrategy = (strategy) => strategyLabels[strategy].toLowerCase();
  const joinSentences = (sentences) =>
    sentences.map((sentence) => sentence[0].toUpperCase() + sentence.slice(1)).join(" ");

  // `rows` are the selected strategies, lowest RMSE first. The paired difference between
  // the first and each of `tiedStrategies` is not statistically significant.
  function describeRanking(rows, tiedStrategies, bayesRisk) {
    if (rows.length === 0) return "Tick at least one strategy.";
    const name = formatStrategy(rows[0].strategy);
    const rmse = `${formatNumber(rows[0].estimate)}, against a Bayes risk of ${formatNumber(bayesRisk)}`;
    if (rows.length === 1) {
      return joinSentences([`${name} has a mean RMSE of ${rmse}.`, "Tick another to compare them."]);
    }
    const tiedNames = formatList(tiedStrategies.map(formatStrategy), "disjunction");
    return joinSentences([
      `Of the ticked strategies, ${name} has the lowest mean RMSE: ${rmse}.`,
      tiedStrategies.length > 0
        ? `Its lead is not statistically significant over ${tiedNames}.`
        : "Its lead is statistically significant in a paired comparison, explained below.",
    ]);
  }

  function describePair(row) {
    if (!row) return "Choose two different strategies.";
    const first = { name: formatStrategy(row.first), winCount: row.first_wins };
    const second = { name: formatStrategy(row.second), winCount: row.second_wins };
    const better = row.estimate < 0 ? first : second;
    const worse = row.estimate < 0 ? second : first;
    const sentences = [
      `${first.name} had the lower RMSE in ${first.winCount} of the ${replicates} replicates, ` +
        `and ${second.name} in ${second.winCount}.`,
    ];
    if (row.estimate !== 0 && better.winCount <= worse.winCount) {
      sentences.push(
        `The mean still favours ${better.name}, because its wins were larger than its losses: ` +
          "a count of wins ignores their size.",
      );
    }
    if (row.significant) {
      const isBorderline = row.low === 0 || row.high === 0;
      sentences.push(
        `The confidence interval ${isBorderline ? "only just excludes" : "excludes"} zero, so the ` +
          `difference is statistically significant: ${better.name} is better on average.`,
      );
    } else {
      sentences.push(
        "The confidence interval includes zero, so the difference is not statistically " +
          "significant: either could be better on average.",
      );
    }
    return joinSentences(sentences);
  }

  function describeLargestContrasts(rows) {
    const findLargestBlock = (contrast) =>
      d3.greatest(rows.filter((row) => row.contrast === contrast), (row) => row.exact).block;
    const additionBlock = findLargestBlock("addition");
    const ablationBlock = findLargestBlock("ablation");
    const ending =
      additionBlock === ablationBlock
        ? "and also the costliest to drop"
        : `but ${ablationBlock} is the costliest to drop`;
    return `By the exact values, ${additionBlock} is the most useful block alone, ${ending}.`;
  }

  function describeOverlap(rows) {
    const overlaps = d3
      .groups(rows, (row) => row.block)
      .map(([block, [addition, ablation]]) => ({ block, ratio: addition.exact / ablation.exact }))
      .filter(({ ratio }) => ratio > 1);
    if (overlaps.length === 0) {
      return ["Each block's exact addition equals its ablation, because the blocks are independent."];
    }
    const ratios = overlaps.map(
      ({ block, ratio }) => `${block}'s exact addition is ${formatRatio(ratio)} times its ablation`,
    );
    const sentences = [
      `${formatList(overlaps.map(({ block }) => block))} share information: ${ratios.join(", and ")}.`,
    ];
    const redundant = overlaps.filter(({ ratio }) => ratio > MOSTLY_REDUNDANT_RATIO);
    if (redundant.length > 0) {
      const names = formatList(redundant.map(({ block }) => block), "disjunction");
      sentences.push(`Most of what ${names} offers alone is already in the other blocks.`);
    }
    return sentences;
  }

  function describeFittedContrasts(rows) {
    const formatContrast = (row) => `${row.block} ${row.contrast === "addition" ? "alone" : "beside the others"}`;
    const harmful = rows.filter((row) => row.high < 0).map(formatContrast);
    const nonsignificant = rows.filter((row) => row.low <= 0 && row.high >= 0).map(formatContrast);
    const sentences = [];
    if (nonsignificant.length > 0) {
      const contrasts = formatList(nonsignificant, "disjunction");
      sentences.push(`Early integration shows no statistically significant gain from ${contrasts}.`);
    }
    if (harmful.length > 0) {
      sentences.push(`Using ${formatList(harmful, "disjunction")} makes early integration's predictions worse.`);
    }
    if (sentences.length === 0) {
      sentences.push("Early integration gains from every block, both alone and beside the others.");
    }
    return sentences;
  }

  const describeBlocks = (rows) =>
    joinSentences([describeLargestContrasts(rows), ...describeOverlap(rows), ...describeFittedContrasts(rows)]);

  return {
    menuLabels,
    strategyLabels,
    formatNumber,
    formatInterval,
    formatStrategy,
    describeRanking,
    describePair,
    describeBlocks,
  };
})();
