// Progressive enhancements of the theme. Every page is readable without them.

// Letters, digits and underscores, so that a Python identifier is one word.
const WORD_PATTERN = /[\p{Letter}\p{Number}_]+/gu;
// Of a table's visible width. The remainder fits one column of numbers at 320 px.
const MAX_ROW_HEADER_PROPORTION = 0.7;
// Scroll positions are fractional, and scroll sizes are rounded to integers.
const SCROLL_TOLERANCE_PX = 1;

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

// Called by the script that book/_tools/site_downloads.py writes for each lesson.
function saveNotebook(fileName, notebookJson) {
  const siteUrl = new URL(document.documentElement.dataset.content_root, location).href;
  const blob = new Blob([notebookJson.replaceAll("](../", `](${siteUrl}`)], {
    type: "application/x-ipynb+json",
  });
  createElement("a", { href: URL.createObjectURL(blob), download: fileName }).click();
}

function enableNotebookDownload() {
  const link = document.querySelector("a.btn-download-source-button[href$='.ipynb']");
  link?.addEventListener("click", (event) => {
    event.preventDefault();
    document.head.append(createElement("script", { src: `${link.href}.js` }));
  });
}

function splitWords(text) {
  return text.toLowerCase().match(WORD_PATTERN) ?? [];
}

// Matches whole words only: "RNA" is a substring of "external".
function findWords(text, words) {
  return [...text.matchAll(WORD_PATTERN)].filter((match) => words.has(match[0].toLowerCase()));
}

// Wraps each occurrence of `words` (a set, in lower case) under `root` in a <mark>.
function markWords(root, words) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const textNodes = [];
  while (walker.nextNode()) textNodes.push(walker.currentNode);
  for (const textNode of textNodes) {
    if (textNode.parentElement.closest("script, style, svg, select, .math")) continue;
    // In reverse order, splitting the node leaves the remaining indices valid.
    for (const match of findWords(textNode.data, words).toReversed()) {
      const range = new Range();
      range.setStart(textNode, match.index);
      range.setEnd(textNode, match.index + match[0].length);
      range.surroundContents(createElement("mark"));
    }
  }
}

// search.js links to `page.html?mark=words#section`.
function highlightSearchMatches(article) {
  const url = new URL(location.href);
  const words = new Set(splitWords(url.searchParams.get("mark") ?? ""));
  if (words.size === 0) return;
  url.searchParams.delete("mark");
  history.replaceState(history.state, "", url);
  const target = document.getElementById(decodeURIComponent(url.hash.slice(1)));
  const section = target?.closest("section, dl") ?? article;
  markWords(section, words);
  // In a long section, the first match can be below the viewport.
  addEventListener("load", async () => {
    await window.MathJax?.startup?.promise;
    const marks = [...section.querySelectorAll("mark:not(details *)")];
    const firstMark = marks.find((mark) => !mark.closest("pre")) ?? marks[0];
    (target ?? section).scrollIntoView({ behavior: "instant" });
    firstMark?.scrollIntoView({ block: "nearest", behavior: "instant" });
  });
}

// Touch screens draw no scroll bars, so the cue names the directions that have more content.
function createScrollCue(container) {
  const cue = createElement("div", { className: "scroll-cue", hidden: true, ariaHidden: "true" });
  function updateCue() {
    const getArrow = (arrow, distance) => (distance > SCROLL_TOLERANCE_PX ? arrow : "");
    const leading = getArrow("←", container.scrollLeft) + getArrow("↑", container.scrollTop);
    const trailing =
      getArrow("↓", container.scrollHeight - container.clientHeight - container.scrollTop) +
      getArrow("→", container.scrollWidth - container.clientWidth - container.scrollLeft);
    cue.hidden = leading + trailing === "";
    cue.dataset.label = `${leading} Scroll for more ${trailing}`.trim();
  }
  const observer = new ResizeObserver(updateCue);
  for (const element of [container, ...container.children]) observer.observe(element);
  container.addEventListener("scroll", updateCue, { passive: true });
  return cue;
}

function addCodeScrollCues(article) {
  for (const block of article.querySelectorAll("pre")) {
    (block.closest("div.highlight") ?? block).after(createScrollCue(block));
  }
}

// A result table ends with its verdict, such as `decision` or `passed`, if that is not a number.
function hasVerdictColumn(table) {
  const cells = [...table.querySelectorAll("tbody td:last-child")];
  const isText = (cell) => /^(?!NaN$|inf$)\p{Letter}/u.test(cell.textContent);
  return table.matches(".dataframe") && cells.some(isText);
}

// Keeps the row headers, and the verdict if it fits, in view while the other columns scroll.
function updateStickyColumns(container, table) {
  const cells = [...table.querySelectorAll("th, td")];
  for (const cell of cells) cell.classList.remove("sticky-start", "sticky-end", "capped");
  // pandas writes one <th> for each index level. Without any, the first cell names the row.
  const firstRow = table.querySelector("tbody tr");
  const levelCount = Math.max(firstRow.querySelectorAll("th").length, 1);
  const firstDataCell = firstRow.cells[levelCount];
  if (!firstDataCell || container.scrollWidth <= container.clientWidth) return;

  // With rowspan and colspan, only its offset tells which column a cell is in.
  const headerCells = cells.filter((cell) => cell.offsetLeft < firstDataCell.offsetLeft);
  const maxHeaderWidth = MAX_ROW_HEADER_PROPORTION * container.clientWidth;
  if (firstDataCell.offsetLeft > maxHeaderWidth) {
    table.style.setProperty("--max-header-width", `${maxHeaderWidth / levelCount}px`);
    for (const cell of headerCells) cell.classList.add("capped");
  }
  const offsets = headerCells.map((cell) => cell.offsetLeft);
  const dataWidths = [...firstRow.cells].slice(levelCount).map((cell) => cell.offsetWidth);
  const verdictWidth = dataWidths.pop();
  // Every other column must fit between the row headers and the verdict.
  const requiredWidth = firstDataCell.offsetLeft + Math.max(0, ...dataWidths) + verdictWidth;
  for (const [index, cell] of headerCells.entries()) {
    cell.style.setProperty("--offset", `${offsets[index] - offsets[0]}px`);
    cell.classList.add("sticky-start");
  }
  if (hasVerdictColumn(table) && requiredWidth <= container.clientWidth) {
    for (const row of table.rows) row.lastElementChild.classList.add("sticky-end");
  }
}

function makeTablesScrollable(article) {
  // The theme gives Markdown tables a container. A DataFrame's must exclude its caption.
  for (const table of article.querySelectorAll(".cell_output table:not(.table)")) {
    const container = createElement("div", { className: "pst-scrollable-table-container" });
    table.replaceWith(container);
    container.append(table);
  }
  for (const table of article.querySelectorAll(".pst-scrollable-table-container > table")) {
    const container = table.parentElement;
    // The cue goes above the table, because a long table ends below the viewport.
    container.before(createScrollCue(container));
    if (!table.querySelector("tbody tr")) continue;
    // Changing the observed size inside the callback would raise a ResizeObserver error.
    const scheduleUpdate = () => requestAnimationFrame(() => updateStickyColumns(container, table));
    new ResizeObserver(scheduleUpdate).observe(container);
  }
}

// The whole figure in miniature, with a frame around the part that `viewport` shows.
function createOverview(viewport) {
  const frame = createElement("div", { className: "enlarged-frame" });
  const overview = createElement("div", { className: "enlarged-overview" });
  overview.append(createElement("img", { alt: "" }), frame);
  function updateFrame() {
    frame.style.left = `${(100 * viewport.scrollLeft) / viewport.scrollWidth}%`;
    frame.style.width = `${(100 * viewport.clientWidth) / viewport.scrollWidth}%`;
  }
  new ResizeObserver(updateFrame).observe(viewport);
  viewport.addEventListener("scroll", updateFrame, { passive: true });
  return overview;
}

function enableImageZoom(article) {
  const enlargedImage = createElement("img");
  const viewport = createElement("div", { className: "enlarged-viewport" });
  viewport.append(enlargedImage);
  const toolbar = createElement("div", { className: "enlarged-toolbar" });
  toolbar.append(
    createScrollCue(viewport),
    createElement("button", { textContent: "Close", className: "btn" }),
  );
  const dialog = createElement("dialog", { className: "enlarged", ariaLabel: "Enlarged figure" });
  dialog.append(toolbar, viewport, createOverview(viewport));
  dialog.addEventListener("click", () => dialog.close());

  function openDialog(image) {
    for (const copy of dialog.querySelectorAll("img")) copy.src = image.src;
    enlargedImage.alt = image.alt;
    dialog.style.setProperty("--aspect-ratio", image.width / image.height);
    document.body.append(dialog);
    dialog.showModal();
    viewport.scrollTo(0, 0);
  }

  for (const image of article.querySelectorAll("img:not(a img)")) {
    const button = createElement("button", { className: "enlarge", title: "Enlarge" });
    image.replaceWith(button);
    button.append(image);
    button.addEventListener("click", () => openDialog(image));
  }
}

function closeDrawersOnNavigation() {
  for (const drawer of document.querySelectorAll("dialog[id$='sidebar-modal']")) {
    drawer.addEventListener("click", (event) => {
      if (event.target.closest("a[href]")) drawer.close();
    });
  }
}

// localStorage is shared by all tabs, and by all of an owner's sites on GitHub Pages.
function persistCheckboxes(article) {
  const checkboxes = [...article.querySelectorAll("input.task-list-item-checkbox")];
  if (checkboxes.length === 0) return;
  const getStorageKey = (checkbox) => `${location.pathname}: ${checkbox.ariaLabel}`;

  function restoreCheckboxes() {
    for (const checkbox of checkboxes) {
      checkbox.checked = localStorage.getItem(getStorageKey(checkbox)) === "true";
    }
  }

  function clearCheckboxes() {
    for (const checkbox of checkboxes) localStorage.removeItem(getStorageKey(checkbox));
    restoreCheckboxes();
  }

  for (const checkbox of checkboxes) {
    checkbox.ariaLabel = checkbox.closest("li").textContent.trim();
    checkbox.addEventListener("change", () => {
      localStorage.setItem(getStorageKey(checkbox), checkbox.checked);
    });
  }
  const clearButton = createElement("button", {
    className: "course-button",
    textContent: "Clear all ticks",
    onclick: clearCheckboxes,
  });
  checkboxes.at(-1).closest("ul").after(clearButton);
  restoreCheckboxes();
  // Another tab may change the ticks while this one is open or in the back/forward cache.
  addEventListener("storage", restoreCheckboxes);
  addEventListener("pageshow", restoreCheckboxes);
}

// Browsers omit the dark background from a printout, but keep the light text colour.
function useLightThemeForPrinting() {
  const settings = document.documentElement.dataset;
  let screenTheme;
  addEventListener("beforeprint", () => {
    screenTheme ??= settings.theme;
    settings.theme = "light";
  });
  addEventListener("afterprint", () => {
    settings.theme = screenTheme ?? settings.theme;
    screenTheme = undefined;
  });
}

addEventListener("DOMContentLoaded", () => {
  enableNotebookDownload();
  closeDrawersOnNavigation();
  useLightThemeForPrinting();
  const article = document.querySelector("article.bd-article");
  if (!article) return;
  addCodeScrollCues(article);
  makeTablesScrollable(article);
  enableImageZoom(article);
  highlightSearchMatches(article);
  persistCheckboxes(article);
});
