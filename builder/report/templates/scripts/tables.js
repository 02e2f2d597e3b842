// A table is one stop for the Tab key, and the arrow keys reach every link in its body.
const visible = (node) => !node.closest("[hidden]");
const linksIn = (part) => findAll("a", part).filter(visible);

function resetTabStop(table, stop) {
  const links = findAll("tbody a", table);
  const shown = links.filter(visible);
  const chosen = links.includes(stop) ? stop : (shown.find((link) => link.closest("td")) ?? shown[0]);
  for (const link of links) link.tabIndex = link === chosen ? 0 : -1;
}

function moveWithin(table, event) {
  const from = event.target.closest("tbody a");
  if (!from || event.altKey || event.metaKey || event.ctrlKey) return;
  const row = from.closest("tr");
  const inRow = linksIn(row);
  const rows = findAll("tbody tr", table).filter((each) => linksIn(each).length);
  const column = (link) => link.closest("td, th").cellIndex;
  const distance = (link) => Math.abs(column(link) - column(from));
  const nearestIn = (other) => other && linksIn(other).sort((a, b) => distance(a) - distance(b))[0];
  const destinations = {
    ArrowRight: () => inRow[inRow.indexOf(from) + 1],
    ArrowLeft: () => inRow[inRow.indexOf(from) - 1],
    ArrowDown: () => nearestIn(rows[rows.indexOf(row) + 1]),
    ArrowUp: () => nearestIn(rows[rows.indexOf(row) - 1]),
    Home: () => inRow[0],
    End: () => inRow.at(-1),
  };
  if (!(event.key in destinations)) return;
  event.preventDefault();
  destinations[event.key]()?.focus({ preventScroll: true });
}

// The bar at the bottom tells the reasons of the square that has the focus or the pointer.
function explainSquares(grid, bar) {
  for (const square of findAll("a.v", grid)) {
    square.setAttribute("aria-description", square.title);
    square.removeAttribute("title");
  }
  function show({ target, type }) {
    const square = target.closest?.("a.v");
    bar.hidden = !square;
    if (!square) return;
    const column = grid.tHead.rows[0].cells[square.parentElement.cellIndex].firstChild.textContent;
    const name = findOne("th a", square.closest("tr")).textContent;
    const text = element("span", {}, element("b", {}, `${name} on ${column}`), " ", ...withCode(square.getAttribute("aria-description")));
    bar.replaceChildren(text);
    // The page scrolls for the keyboard. It must not under a pointer, so there the bar gives way.
    bar.classList.remove("above");
    const covers = square.getBoundingClientRect().bottom > bar.getBoundingClientRect().top;
    bar.classList.toggle("above", covers && !(type === "focusin" && square.matches(":focus-visible")));
  }
  for (const type of ["focusin", "mouseover"]) grid.addEventListener(type, show);
  for (const type of ["focusout", "mouseleave"]) grid.addEventListener(type, () => (bar.hidden = true));
}

function startTables() {
  const grid = findOne("#grid");
  if (grid) explainSquares(grid, findOne("#why"));
  for (const table of findAll("[data-arrows]")) {
    table.addEventListener("keydown", (event) => moveWithin(table, event));
    table.addEventListener("focusin", ({ target }) => target.closest("tbody") && resetTabStop(table, target));
  }
}
