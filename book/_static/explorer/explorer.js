// Builds the three panels, and synchronises their controls, their charts and the URL.
// book/_tools/explorer.py computes results.js. These files are classic scripts, because a
// page with a file: URL cannot load modules.
/* global d3, explorerResults, explorerAddress, explorerWording, explorerCharts */

(function () {
  const { levels, strategies, settings } = explorerResults;
  const { menuOptions, defaultChoices, readChoices, writeChoices, inferPanelId } = explorerAddress;
  const { menuLabels, strategyLabels, describeRanking, describePair, describeBlocks } = explorerWording;
  const { drawRanking, drawPair, drawBlocks } = explorerCharts;
  const rankingPanel = document.getElementById("explorer-ranking");
  const pairPanel = document.getElementById("explorer-pair");
  const blocksPanel = document.getElementById("explorer-blocks");
  let choices = readChoices();

  function appendMenus(form, names) {
    const container = form.append("div").attr("class", "explorer-menus");
    for (const name of names) {
      const menu = container.append("label").text(menuLabels[name]).append("select").attr("name", name);
      menu
        .selectAll("option")
        .data(menuOptions[name])
        .join("option")
        .attr("value", (option) => option)
        .text((option) => strategyLabels[option] ?? option);
    }
  }

  function appendStrategyCheckboxes(form) {
    const fieldset = form.append("fieldset");
    fieldset.append("legend").text("Strategies to show");
    const labels = fieldset.selectAll("label").data(strategies).join("label");
    labels
      .append("input")
      .attr("type", "checkbox")
      .attr("name", "strategies")
      .attr("value", (strategy) => strategy);
    labels.append("span").text((strategy) => strategyLabels[strategy]);
  }

  // Every panel has its own copy of the study's menus, so that they are next to each
  // chart both on screen and in the tab order.
  function buildPanel(panel, label, appendOwnControls) {
    const selection = d3.select(panel);
    // The URL holds the choices, so the browser must not restore the form's own state.
    const form = selection.append("form").attr("autocomplete", "off").attr("aria-label", label);
    appendMenus(form, Object.keys(levels));
    appendOwnControls?.(form);
    form.on("change", () => applyChoices({ ...choices, ...readForm(form.node()) }, panel));
    selection.append("div").attr("class", "explorer-chart");
    selection.append("p").attr("role", "status");
    selection
      .append("button")
      .attr("class", "course-button")
      .text("Reset all choices")
      .on("click", () => applyChoices(defaultChoices, panel));
  }

  function readForm(form) {
    const values = {};
    for (const menu of form.querySelectorAll("select")) {
      values[menu.name] = menuOptions[menu.name][menu.selectedIndex];
    }
    if (form.elements.strategies) values.strategies = new FormData(form).getAll("strategies");
    return values;
  }

  function updateControls() {
    for (const menu of document.querySelectorAll(".explorer select")) menu.value = choices[menu.name];
    for (const checkbox of rankingPanel.querySelectorAll("input")) {
      checkbox.checked = choices.strategies.includes(checkbox.value);
    }
  }

  // Each pair is stored in one order only. Returns undefined if `first` equals `second`.
  function findPair(pairs, first, second) {
    const reversed = pairs.find((row) => row.first === second && row.second === first);
    if (!reversed) return pairs.find((row) => row.first === first && row.second === second);
    return {
      first,
      second,
      estimate: -reversed.estimate,
      low: -reversed.high,
      high: -reversed.low,
      significant: reversed.significant,
      first_wins: reversed.second_wins,
      second_wins: reversed.first_wins,
    };
  }

  function showResult(panel, chart, summary) {
    panel.querySelector(".explorer-chart").replaceChildren(chart ?? "");
    // A screen reader announces every write to a live region, even of the same text.
    const status = panel.querySelector("[role=status]");
    if (status.textContent !== summary) status.textContent = summary;
  }

  function renderResults() {
    const setting = settings.find(({ study }) =>
      Object.keys(study).every((name) => study[name] === choices[name]),
    );
    const width = rankingPanel.clientWidth;
    const selectedRows = setting.ranking.filter((row) => choices.strategies.includes(row.strategy));
    const [bestStrategy, ...otherStrategies] = selectedRows.map((row) => row.strategy);
    const tiedStrategies = otherStrategies.filter(
      (strategy) => !findPair(setting.pairs, bestStrategy, strategy).significant,
    );
    const pair = findPair(setting.pairs, choices.first, choices.second);
    showResult(
      rankingPanel,
      bestStrategy && drawRanking(selectedRows, setting.bayes_risk, width),
      describeRanking(selectedRows, tiedStrategies, setting.bayes_risk),
    );
    showResult(pairPanel, pair && drawPair(pair, width), describePair(pair));
    showResult(blocksPanel, drawBlocks(setting.blocks, width), describeBlocks(setting.blocks));
  }

  // `activePanel` is the panel whose control changed, if any.
  function applyChoices(newChoices, activePanel) {
    const previousTop = activePanel?.getBoundingClientRect().top;
    choices = newChoices;
    updateControls();
    renderResults();
    writeChoices(choices, activePanel?.id);
    // The panels above can change height, which must not move the control under the pointer.
    if (activePanel) scrollBy({ top: activePanel.getBoundingClientRect().top - previousTop, behavior: "instant" });
  }

  document.getElementById("explorer-fallback").remove();
  buildPanel(rankingPanel, "Ranking of strategies", appendStrategyCheckboxes);
  buildPanel(pairPanel, "Paired difference", (form) => appendMenus(form, ["first", "second"]));
  buildPanel(blocksPanel, "Block contrasts");
  applyChoices(choices);

  const inferredPanelId = inferPanelId(choices);
  if (!location.hash && inferredPanelId) location.replace(`#${inferredPanelId}`);

  // Back can also move between two fragments of this page, without a reload.
  addEventListener("popstate", () => applyChoices(readChoices()));
  // Only the width matters, and a form's height does not depend on its chart.
  new ResizeObserver(renderResults).observe(rankingPanel.querySelector("form"));
})();
