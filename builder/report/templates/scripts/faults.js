// Servers refuse a long address, and a whole log may hold secrets.
const LONGEST_QUERY = 300;

// What the parts of the first pattern that is all there have matched.
function firstPattern(patterns = [], text) {
  for (const parts of patterns) {
    const matches = [];
    const has = (part) => matches[matches.push(new RegExp(part, "i").exec(text)) - 1];
    if (parts.every(has)) return matches;
  }
}

// The faults whose error is in the text, in the order of probes/protocol/faults/matching.py.
function faultsShownBy(table, text) {
  const shown = [];
  for (const [id, fault] of table) {
    const error = firstPattern(fault.errors, text);
    const matches = error ?? firstPattern(fault.hints, text);
    if (!matches || firstPattern(fault.unless, text)) continue;
    const length = matches.reduce((sum, match) => sum + match[0].length, 0);
    shown.push({ id, matches, length, isHint: !error, isOpen: !error || !!fault.conditional, over: fault.supersedes ?? [] });
  }
  const yields = (one) => shown.some((other) => other.over.includes(one.id) && (one.isHint || !other.isHint));
  return shown.filter((one) => !yields(one)).sort((a, b) => a.isHint - b.isHint || a.isOpen - b.isOpen || b.length - a.length);
}

// Of a long paste, the address keeps only what was matched, with the words beside it.
function queryFor(text, shown) {
  if (text.length <= LONGEST_QUERY) return text;
  const pieces = shown.flatMap(({ matches }) => matches).map((match) => {
    const before = text.slice(Math.max(match.index - 40, 0), match.index).split("\n").at(-1);
    const after = text.substr(match.index + match[0].length, 40).split("\n")[0];
    return before + match[0] + after;
  });
  return [...new Set(pieces)].join("\n").slice(0, 4 * LONGEST_QUERY);
}

function searchFaults(form) {
  const box = form.elements.q;
  const cards = findAll(".fault").map((card) => ({ card, words: `${card.id} ${card.textContent}`.toLowerCase() }));
  const table = JSON.parse(findOne("#patterns").textContent);

  function show() {
    const text = box.value.trim();
    const shown = faultsShownBy(table, text);
    const words = text.length > LONGEST_QUERY ? [] : text.toLowerCase().split(/\s+/).filter(Boolean);
    const mentioning = words.length ? cards.filter((each) => words.every((word) => each.words.includes(word))) : [];
    const found = new Set([...shown.map(({ id }) => document.getElementById(id)), ...mentioning.map(({ card }) => card)]);
    const copies = [...found].map((card) => card.cloneNode(true));
    for (const copy of copies) copy.removeAttribute("id");
    findOne("#found").replaceChildren(...copies);
    findOne("#found").hidden = !text;
    findOne("#listed").hidden = !!text;
    findOne("#tally").textContent = faultTally(text, found.size, cards.length);
    return queryFor(text, shown);
  }

  followAddress((query) => {
    box.value = query.get("q") ?? "";
    show();
  });
  form.addEventListener("input", () => {
    writeAddress({ q: show() });
    carryState();
  });
}

function faultTally(text, found, all) {
  if (!text) return `${all} faults. The search runs in this page.`;
  if (!found) return "No known fault matches. Try fewer words, or give the error and your versions to “python3 torchmatrix.pyz explain -”.";
  return `${found} of ${all} faults ${found === 1 ? "matches" : "match"}. Check where each applies, since this page does not know your versions.`;
}
