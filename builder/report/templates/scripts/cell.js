// On a cell's page: the verdict of each of its images, and the way out of a bad one.
function showCell(tables, pick) {
  const slot = findOne("#picked [data-slot=verdicts]");
  for (const command of findAll("[data-command-for]:not([data-command-for=any])")) {
    command.hidden = (command.dataset.commandFor === "cpu") !== (pick.gpu === "cpu");
  }
  // `report --cell` may have left this page older than the answers.
  const verdictOf = (image) => tables.verdicts[entryOf(image.sheets, pick.sheet)?.[tables.drivers.indexOf(pick.driver)]];
  const images = tables.images.filter(verdictOf);
  if (!images.length) {
    slot.replaceChildren(element("p", { className: "muted" }, "Pick your GPU to see this cell's verdict on it."));
    return "";
  }
  slot.replaceChildren();
  for (const image of images) {
    const which = image.digest ? `The published image ${image.digest.slice(7, 19)}` : "The newest build";
    const title = `${images.length > 1 ? `${which} on` : "On"} ${hardwareOf(pick)}`;
    slot.append(element("h2", {}, title, " ", chip(verdictOf(image))));
    slot.append(element("ul", { className: "reasons" }, ...reasonItems(verdictOf(image), tables, pick)));
  }
  const doubtful = images.filter((image) => ["bad", "risky"].includes(verdictOf(image)[0]));
  if (doubtful.length) slot.append(wayOut(doubtful, pick));
  return images.map((image) => verdictOf(image)[0]).join(", ");
}

function wayOut(doubtful, pick) {
  const { first, works, remedies } = answerFor(pick);
  const hardware = hardwareOf(pick);
  const line = element("p", {});
  if (!works) line.append(`No image here can work on ${hardware}.`);
  else if (doubtful.some(({ cell, digest }) => cell === first.cell && digest === first.digest)) line.append(`This is still the best image here for ${hardware}.`);
  else line.append(`Best image for ${hardware}: `, siteLink(imagePage(first, pick), imageName(first)), " ", chip(first.verdict));
  return element("div", { className: "way" }, line, ...remedyItems(remedies, pick));
}
