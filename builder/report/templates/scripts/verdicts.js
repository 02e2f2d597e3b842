// The elements that show a verdict. `pick` is { gpu, driver, sheet }, and `tables` hold what the numbers stand for.
const siteLink = (path, ...children) => element("a", { href: "../".repeat(searchOf(location) === "q.cell") + path }, ...children);
const imageName = (image) => image.cell + (image.digest ? ", published" : "");

function imagePage(image, { gpu, driver }) {
  const query = new URLSearchParams({ gpu, driver });
  return `cells/${image.cell}.html?${query}${image.digest ? "#published" : ""}`;
}

function hardwareOf({ gpu, driver }) {
  if (gpu === "cpu") return "a CPU";
  return `the ${gpuInWords(gpu)}${driver ? ` on driver ${driver}` : ""}`;
}

const gpuInWords = (gpu) => (/^sm_\d+$/.test(gpu) ? `${gpu} GPU` : gpu);

function chip([verdict, evidence, scope]) {
  const parts = [element("b", {}, verdict), " ", element("small", {}, evidence)];
  if (scope !== "image") parts.push(" ", element("small", { className: "scope" }, scope));
  return element("span", { className: `v chip ${verdict} ${evidence}` }, ...parts);
}

function reasonItems([verdict, , , reasons], tables, pick) {
  // These marks are NAME and DRIVER of builder/report/picker_images.py.
  const filled = (text) => text.replaceAll("\ue000", () => gpuInWords(pick.gpu)).replaceAll("\ue001", pick.driver);
  const items = reasons.map((number) => {
    const [text, href, source, fault, cure] = tables.reasons[number];
    const item = element("li", {}, ...withCode(filled(text)));
    if (href) item.append(" ", element("a", { href, className: "source", rel: "nofollow" }, source));
    if (fault) item.append(" ", Object.assign(siteLink(fault, "What to do"), { className: "source" }));
    if (cure) item.append(" ", element("span", { className: "cure" }, element("b", {}, "Cure:"), " ", ...withCode(filled(cure))));
    return item;
  });
  return verdict === "good" ? [element("li", {}, "Every blocking probe passed there."), ...items] : items;
}

function remedyItems(remedies, pick) {
  return remedies.flatMap(([text, driver, cell, block]) => {
    const item = element("p", { className: "remedy" }, element("b", {}, "What would work:"), " ", ...withCode(text));
    if (cell) item.append(" ", siteLink(imagePage({ cell }, { ...pick, driver }), "See it there"));
    if (!block) return [item];
    const summary = element("summary", {}, "The lines for the matrix");
    return [item, element("details", {}, summary, element("pre", { tabIndex: 0 }, block))];
  });
}
