// Stores the reader's choices in the page's URL, so that they survive Back and reload,
// and can be shared.
/* global explorerResults */

const explorerAddress = (function () {
  const { levels, baseline, strategies } = explorerResults;
  const menuOptions = { ...levels, first: strategies, second: strategies };
  const defaultChoices = {
    ...baseline,
    strategies: ["early", "intermediate", "late_mean"],
    first: "early",
    second: "intermediate",
  };

  // A query parameter that is missing or invalid takes its default.
  function readChoices() {
    const query = new URLSearchParams(location.search);
    const choices = { ...defaultChoices };
    for (const [name, options] of Object.entries(menuOptions)) {
      choices[name] = options.find((option) => `${option}` === query.get(name)) ?? defaultChoices[name];
    }
    const requested = query.get("strategies");
    const valid = strategies.filter((name) => requested?.split(",").includes(name));
    if (valid.length > 0 || requested === "") choices.strategies = valid;
    return choices;
  }

  const isDefault = (choices, name) => `${choices[name]}` === `${defaultChoices[name]}`;

  // The fragment becomes `panelId`, if given, so that the URL opens at that chart.
  function writeChoices(choices, panelId) {
    const url = new URL(location.href);
    for (const [name, choice] of Object.entries(choices)) {
      if (isDefault(choices, name)) url.searchParams.delete(name);
      else url.searchParams.set(name, choice);
    }
    // Commas are valid in a query, and more readable than their escape sequence.
    url.search = url.search.replaceAll("%2C", ",");
    if (panelId) url.hash = panelId;
    // With pushState, Back would undo each change before it left the page.
    history.replaceState(history.state, "", url);
  }

  // For a URL without a fragment: the panel that its choices concern, if it has any.
  function inferPanelId(choices) {
    const changedNames = Object.keys(choices).filter((name) => !isDefault(choices, name));
    if (changedNames.includes("first") || changedNames.includes("second")) return "explorer-pair";
    return changedNames.length > 0 ? "explorer-ranking" : undefined;
  }

  return { menuOptions, defaultChoices, readChoices, writeChoices, inferPanelId };
})();
