// The address is the whole state. Each link within the site carries it on, so no page has to remember anything.
const CHOICES = ["gpu", "driver", "target", "verdict", "evidence", "device", "state", "open"];
// A page's own search is `q`, and travels through the other pages under its name here.
const SEARCHES = { "q.cells": /^(index(\.html)?)?$/, "q.probes": /^probes\b/, "q.cell": /^cells\//, "q.faults": /^faults(\.html)?$/ };

const searchOf = (url) => Object.keys(SEARCHES).find((name) => SEARCHES[name].test(url.pathname.slice(ROOT.pathname.length)));

function currentState() {
  const query = new URLSearchParams(location.search);
  const own = searchOf(location);
  const entries = [...CHOICES, ...Object.keys(SEARCHES)].map((name) => [name, query.get(name === own ? "q" : name)]);
  return entries.filter(([, value]) => value);
}

// What a link says itself wins, and an empty value drops that choice.
function withState(href, state) {
  const url = new URL(href, location.href);
  const search = searchOf(url);
  const query = new URLSearchParams(state.map(([name, value]) => [name === search ? "q" : name, value]));
  for (const [name, value] of url.searchParams) value ? query.set(name, value) : query.delete(name);
  url.search = query;
  return url.href;
}

// The links themselves change, so that one can be copied, or opened in another tab.
function carryState() {
  const state = currentState();
  for (const link of findAll(state.length ? "a[href]" : "a[data-href], a[href*='?']")) {
    const href = link.dataset.href ?? link.getAttribute("href");
    if (!/^[^:?#]+\.html([?#]|$)/.test(href)) continue;
    link.dataset.href = href;
    link.href = withState(href, state);
  }
}

function writeAddress(values, hash = location.hash) {
  const url = new URL(location.href);
  for (const [name, value] of Object.entries(values)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
  url.hash = hash;
  history.replaceState(null, "", url);
}

// Calls `read` now, and whenever Back or Forward brings another state.
function followAddress(read) {
  const show = () => {
    read(new URLSearchParams(location.search));
    carryState();
  };
  addEventListener("popstate", show);
  show();
}

// Keeps a form, the address and the page in step. `optionFor` finds a menu's value for the address's text.
function bind(form, show, optionFor = listedOption) {
  const fields = findAll("[name]", form);
  const defaults = new Map(fields.map((field) => [field, field.value]));
  const values = () => Object.fromEntries(fields.map(({ name, value }) => [name, value]));
  const notices = element("div", { className: "unlisted" });
  form.after(notices);

  followAddress((query) => {
    notices.replaceChildren();
    for (const field of fields) {
      const wanted = query.get(field.name);
      const value = wanted && field.options ? optionFor(field, wanted) : wanted;
      field.value = value || defaults.get(field);
      if (!wanted || value) continue;
      const text = `The link asks for the ${field.name} “${wanted}”, which this page does not list.`;
      notices.append(element("p", { className: "notice" }, text));
    }
    show(values(), false);
  });

  function update() {
    notices.replaceChildren();
    // A probe that the address points at stays in view whatever the filters are, so a new filter lets go of it.
    writeAddress(values(), pointedProbe() ? "" : location.hash);
    show(values(), true);
    carryState();
  }
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => {
    fields[0].focus(); // the button that was pressed is about to be hidden
    setTimeout(update);
  });
}

function listedOption(select, wanted) {
  const plain = (text) => text.toLowerCase().replace(/[ _-]/g, "");
  return [...select.options].map(({ value }) => value).find((value) => plain(value) === plain(wanted));
}

const pointedElement = () => document.getElementById(location.hash.slice(1).replace(/%7e/gi, "~"));
const pointedProbe = () => (pointedElement()?.matches(".probes tbody") ? pointedElement() : null);
