// Every word has to occur. A version is matched whole, and with the name before it: torch 2.1 is not CUDA 12.1 or 2.10.
function matcher(query) {
  const words = query.replace(/\b(?:py)?(torch|cuda|python)[\s=:]*v?(?=\d)/gi, "$1").split(/\s+/).filter(Boolean);
  const patterns = words.map((word) => new RegExp(wordPattern(word), "i"));
  return (text) => patterns.every((regex) => regex.test(text));
}

function wordPattern(word) {
  const named = /^(torch|cuda|python)(\d[\d.]*)$/i.exec(word);
  if (named) return `${named[1]}[ :]?${escaped(named[2])}${word.endsWith(".") ? "" : "(?!\\d)"}`;
  const before = /^\d+\.\d/.test(word) ? "(?<![\\d.])" : "";
  const after = /\d\.\d+$/.test(word) ? "(?!\\d)" : "";
  return before + escaped(word) + after;
}

function tally(rows, changed) {
  const shown = rows.filter((row) => !row.hidden).length;
  findOne("[data-empty]").hidden = shown > 0 || rows.length === 0;
  findAll("[data-arrows]").forEach(resetTabStop);
  if (changed) announce(`${shown} of ${rows.length} shown`);
}

function filterGrid({ q, target, verdict, evidence }, changed) {
  const matches = matcher(q);
  for (const cell of findAll("#grid [data-target]")) cell.hidden = Boolean(target) && cell.dataset.target !== target;
  const rows = findAll("#grid [data-text]");
  for (const row of rows) {
    const squares = findAll("td:not([hidden]) .v", row);
    const fits = (square) => [verdict, evidence].every((name) => !name || square.classList.contains(name));
    for (const square of squares) square.classList.toggle("faded", !fits(square));
    row.hidden = !(matches(row.dataset.text) && squares.some(fits));
  }
  for (const row of findAll("#grid .published")) row.classList.toggle("alone", row.parentElement.rows[0].hidden);
  tally(rows, changed);
}

function filterProbes({ q, state, device, open }, changed) {
  const matches = matcher(q);
  const selector = "#probes .probes tbody, .sheet [data-text]";
  const rows = findAll(selector);
  const pointed = pointedProbe();
  for (const row of rows) {
    const elsewhere = device && row.closest("[data-device]").dataset.device !== device;
    const name = row.dataset.text ?? findOne("th", row).textContent;
    row.hidden = Boolean(elsewhere || (state && !row.classList.contains(state)) || !matches(name));
    if (row === pointed) row.hidden = false;
  }
  for (const group of findAll("#probes [data-group], [data-device], [data-device] [data-group]")) {
    group.hidden = findAll(selector, group).every((row) => row.hidden);
  }
  unfold(Boolean(q || state), Boolean(open));
  tally(rows, changed);
}

// A filter opens the groups, and "Open all" the messages too. What the reader has opened stays until either changes.
const unfolded = { groups: false, all: false };
function unfold(isFiltered, all) {
  const groups = isFiltered || all;
  if (all !== unfolded.all) for (const details of findAll("#probes details")) details.open = all;
  if (groups !== unfolded.groups || all !== unfolded.all) for (const group of findAll("details[data-group]")) group.open = groups;
  Object.assign(unfolded, { groups, all });
  const button = findOne("[data-expand]");
  if (button) button.textContent = all ? "Close all" : "Open all";
}

function startFilters(form) {
  bind(form, findOne("#grid") ? filterGrid : filterProbes);
  findOne("[data-expand]")?.addEventListener("click", () => {
    form.elements.open.value = unfolded.all ? "" : "all";
    form.dispatchEvent(new Event("input"));
  });
}
