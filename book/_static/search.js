// Searches the sections that book/_tools/site_search.py indexed. It replaces Sphinx's
// page-level search, and keeps Sphinx's form, stemmer and stop words.
/* global Search, Stemmer, stopwords, searchIndex, createElement, findWords, markWords, splitWords */

(function () {
  // One page must not fill the first screen of results.
  const MAX_RESULTS_PER_PAGE = 3;
  // In characters: about three lines on a desktop, with the match in the first line.
  const EXCERPT_LENGTH = 240;
  const EXCERPT_CONTEXT_LENGTH = 80;
  // A shorter fragment is a substring of too many unrelated words.
  const MIN_FRAGMENT_LENGTH = 3;
  // The usual parameters of the Okapi BM25 ranking function.
  const BM25_K1 = 1.2;
  const BM25_B = 0.75;
  // What one occurrence counts for. Code repeats its identifiers, and explains nothing.
  const FIELD_WEIGHTS = { heading: 3, prose: 1, code: 0.2 };
  // Where a section contains all terms of the query. A lower tier is listed first.
  const TIERS = { exactHeading: 0, title: 1, opening: 2, heading: 3, body: 4 };

  const stemmer = new Stemmer();
  const stemCache = new Map();

  function getStem(word) {
    if (!stemCache.has(word)) stemCache.set(word, stemmer.stemWord(word));
    return stemCache.get(word);
  }

  // Lessons write `ob.name` for `omibench_lite.name`, and a query may use either.
  function tokenize(text) {
    const words = splitWords(text.replace(/\b(?:ob|omibench_lite)\.(?=\w)/g, ""));
    return words.filter((word) => !stopwords.includes(word));
  }

  function tokenizeSection(page, section, sectionIndex) {
    const fields = {
      heading: tokenize(section.heading.replace(/^[\d.]+ /, "")),
      prose: tokenize(section.paragraphs.join(" ")),
      code: tokenize(section.code),
    };
    const words = new Set(Object.values(fields).flat());
    return { ...section, page, isOpening: sectionIndex === 0, fields, words };
  }

  // A term is the set of indexed words that match one word of the query: its inflections
  // or, if there are none, the words that contain it.
  function expandWord(queryWord, vocabulary) {
    const inflections = vocabulary.filter((word) => getStem(word) === getStem(queryWord));
    if (inflections.length > 0 || queryWord.length < MIN_FRAGMENT_LENGTH) {
      return new Set(inflections);
    }
    return new Set(vocabulary.filter((word) => word.includes(queryWord)));
  }

  const countMatches = (words, term) => words.filter((word) => term.has(word)).length;
  const countTerms = (words, terms) => terms.filter((term) => countMatches(words, term) > 0).length;
  const hasTerm = (section, term) => !section.words.isDisjointFrom(term);

  function getTier(section, terms) {
    const { heading, prose } = section.fields;
    const isInHeading = countTerms(heading, terms) === terms.length;
    const isInText = countTerms([...heading, ...prose], terms) === terms.length;
    if (isInHeading && heading.length === terms.length) return TIERS.exactHeading;
    if (isInHeading && section.isOpening) return TIERS.title;
    // A single word in an opening is weak evidence of the page's topic.
    if (isInText && section.isOpening && terms.length > 1) return TIERS.opening;
    return isInHeading ? TIERS.heading : TIERS.body;
  }

  function makeBm25Scorer(sections, terms) {
    const meanLength = sections.flatMap((section) => section.fields.prose).length / sections.length;
    const inverseFrequencies = terms.map((term) => {
      const sectionCount = sections.filter((section) => hasTerm(section, term)).length;
      return Math.log(1 + (sections.length - sectionCount + 0.5) / (sectionCount + 0.5));
    });
    return (section) => {
      const lengthFactor = 1 - BM25_B + (BM25_B * section.fields.prose.length) / meanLength;
      let score = 0;
      for (const [termIndex, term] of terms.entries()) {
        let frequency = 0;
        for (const [field, weight] of Object.entries(FIELD_WEIGHTS)) {
          frequency += weight * countMatches(section.fields[field], term);
        }
        score += (inverseFrequencies[termIndex] * frequency) / (frequency + BM25_K1 * lengthFactor);
      }
      return score;
    };
  }

  // The sort is stable, so openings of the same tier keep the order of the course.
  function compareResults(first, second) {
    if (first.tier !== second.tier) return first.tier - second.tier;
    if (first.tier === TIERS.title || first.tier === TIERS.opening) {
      return Number(second.section.page.is_lesson) - Number(first.section.page.is_lesson);
    }
    return second.score - first.score;
  }

  function rankSections(matches, terms, computeScore) {
    const ranked = matches
      .map((section) => ({ section, tier: getTier(section, terms), score: computeScore(section) }))
      .sort(compareResults)
      .map((result) => result.section);
    const sectionsByPage = Map.groupBy(ranked, (section) => section.page);
    return ranked.filter(
      (section) => sectionsByPage.get(section.page).indexOf(section) < MAX_RESULTS_PER_PAGE,
    );
  }

  // Quotes the first paragraph with the most terms. Under a matching heading, that is the
  // first paragraph, which defines the term in the glossary and the API reference.
  function makeExcerpt(section, terms, matchedWords) {
    const countTermsIn = (text) => countTerms([...section.fields.heading, ...tokenize(text)], terms);
    const termCounts = section.paragraphs.map(countTermsIn);
    const paragraph = section.paragraphs[termCounts.indexOf(Math.max(...termCounts))] ?? "";
    const isInHeading = countTerms(section.fields.heading, terms) === terms.length;
    const firstMatch = findWords(paragraph, matchedWords)[0];
    let start = 0;
    if (firstMatch && !isInHeading && paragraph.length > EXCERPT_LENGTH) {
      start = paragraph.lastIndexOf(" ", firstMatch.index - EXCERPT_CONTEXT_LENGTH) + 1;
    }
    const end = paragraph.indexOf(" ", start + EXCERPT_LENGTH);
    const excerpt = end < 0 ? paragraph.slice(start) : `${paragraph.slice(start, end)} …`;
    return start > 0 ? `… ${excerpt}` : excerpt;
  }

  function renderResult(section, terms) {
    const matchedWords = new Set(terms.flatMap((term) => [...term.intersection(section.words)]));
    const title = section.page.sections[0].heading;
    // course.js highlights the words of this parameter.
    const query = new URLSearchParams({ mark: [...matchedWords].join(" ") });
    const link = createElement("a", {
      href: `${section.page.path}?${query}#${section.anchor}`,
      textContent: section.isOpening ? title : `${title} › ${section.heading}`,
    });
    const excerpt = createElement("p", {
      className: "context",
      textContent: makeExcerpt(section, terms, matchedWords),
    });
    const item = createElement("li");
    item.append(link, excerpt);
    markWords(item, matchedWords);
    return item;
  }

  function formatSummary(resultCount, isPartial) {
    if (resultCount === 0) return "No section matches. Check the spelling, or try another word.";
    if (isPartial) return "No section has all of these words. The sections below have some of them.";
    return resultCount === 1 ? "1 result." : `${resultCount} results.`;
  }

  function showResults(query) {
    const sections = searchIndex.flatMap((page) =>
      page.sections.map((section, index) => tokenizeSection(page, section, index)),
    );
    const vocabulary = [...new Set(sections.flatMap((section) => [...section.words]))];
    const terms = [...new Set(tokenize(query))].map((word) => expandWord(word, vocabulary));
    const partialMatches = sections.filter((section) => terms.some((term) => hasTerm(section, term)));
    const fullMatches = partialMatches.filter((section) => terms.every((term) => hasTerm(section, term)));
    const isPartial = fullMatches.length === 0;
    const results = rankSections(isPartial ? partialMatches : fullMatches, terms, makeBm25Scorer(sections, terms));
    const summary = createElement("p", {
      className: "search-summary",
      role: "status",
      textContent: formatSummary(results.length, isPartial),
    });
    const list = createElement("ul", { className: "search" });
    list.append(...results.map((section) => renderResult(section, terms)));
    document.getElementById("search-results").replaceChildren(summary, list);
  }

  // Sphinx calls this on DOMContentLoaded, which follows deferred scripts such as this one.
  Search.performSearch = showResults;
})();
