// What has to stay in view: the heads of columns, and the element that has the focus.
const MARGIN = 8;
const lastHead = (box) => findOne("thead tr:last-child", box);

// In a box that scrolls sideways, a head cannot stick to the window, so it is moved along.
function keepHeads(box) {
  const table = findOne("table", box);
  function place() {
    const head = lastHead(box);
    head.style.translate = "";
    if (box.classList.contains("fits")) return;
    const { top, bottom } = head.getBoundingClientRect();
    const room = table.getBoundingClientRect().bottom - bottom;
    if (top < 0) head.style.translate = `0 ${Math.min(-top, room)}px`;
  }
  const watcher = new ResizeObserver(() => {
    box.classList.toggle("fits", table.offsetWidth <= box.clientWidth);
    place();
  });
  for (const part of [box, table]) watcher.observe(part);
  addEventListener("scroll", place, { passive: true });
}

// Scrolls the least that brings a span between two edges. Of one that is too long, the start is shown.
const shiftBetween = (start, end, low, high) => (start < low ? start - low : Math.min(Math.max(end - high, 0), start - low));

// Scrolls a box sideways until the target is clear of its edges, and of the names that stay at the left.
function showColumn(target) {
  const box = target?.parentElement.closest(".scroll, .contents");
  const cell = box && target.closest("td, th");
  if (!box || cell?.cellIndex === 0 || !visible(target)) return;
  const { left, right } = target.getBoundingClientRect();
  const edges = box.getBoundingClientRect();
  const names = cell?.parentElement.cells[0];
  const low = names && getComputedStyle(names).position === "sticky" ? names.getBoundingClientRect().right : edges.left;
  box.scrollLeft += shiftBetween(left, right, low, edges.right);
}

function uncover(target) {
  const isControl = target.tabIndex >= 0 || target.closest("[data-arrows]");
  if (!isControl || !target.matches(":focus-visible")) return;
  showColumn(target);
  if (target.closest(".contents, .skip")) return;
  const { top, bottom } = target.getBoundingClientRect();
  const above = target.closest(".scroll tbody") ? lastHead(target.closest(".scroll")) : findOne(".contents");
  const bar = findOne("#why:not([hidden], .above)");
  const high = bar ? bar.getBoundingClientRect().top : innerHeight;
  scrollBy(0, shiftBetween(top, bottom, (above?.offsetHeight ?? 0) + MARGIN, high - MARGIN));
}

// A link to a place in the page takes the focus along, which would otherwise fall to the page's start.
function revealTarget({ scrolls }) {
  const target = pointedElement();
  if (!target) return;
  if (pointedProbe()) for (const details of [target.closest("details"), findOne("details", target)]) if (details) details.open = true;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (scrolls) target.scrollIntoView();
}

function startView() {
  findAll(".scroll").filter(lastHead).forEach(keepHeads);
  // This waits for the browser's own scrolling, which knows nothing of what lies over the page.
  document.addEventListener("focusin", ({ target }) => requestAnimationFrame(() => uncover(target)));
  addEventListener("hashchange", () => revealTarget({ scrolls: Boolean(pointedProbe()) }));
  const isReturn = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  revealTarget({ scrolls: !isReturn });
}
