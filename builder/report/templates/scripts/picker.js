// Only looks answers up: builder/report/picker.py has worked out every one.
const entryOf = (object, key) => (Object.hasOwn(object, key) ? object[key] : undefined);

// The name of the sheet that has a GPU's answers.
function sheetOf(name) {
  return entryOf(ANSWERS.gpus, name) ?? entryOf(ANSWERS.variants, parseGpu(name, ANSWERS.spellings)?.model);
}

// A link may spell a GPU in any way that `recommend` takes, or give a whole driver version for its branch.
function pickerOption(select, wanted) {
  const listed = listedOption(select, wanted);
  if (listed) return listed;
  if (select.name === "driver") return listedOption(select, wanted.split(".")[0]);
  const name = parseGpu(wanted.slice(0, 200), ANSWERS.spellings)?.name;
  if (!name || !sheetOf(name)) return undefined;
  if (!listedOption(select, name)) select.add(new Option(name), findOne("optgroup", select));
  return name;
}

function answerFor({ sheet, driver }) {
  const [images, remedies] = ANSWERS.answers[ANSWERS.sheets[sheet][ANSWERS.drivers.indexOf(driver)]];
  const [first, ...others] = images.map(([image, verdict]) => ({ ...ANSWERS.images[image], verdict: ANSWERS.verdicts[verdict] }));
  const works = Boolean(first) && first.verdict[0] !== "bad";
  return { first, others, works, remedies: remedies.map((number) => ANSWERS.remedies[number]) };
}

function showAnswer(pick) {
  const { first, others, works, remedies } = answerFor(pick);
  const card = findOne("#answer");
  const fill = (slot, ...children) => findOne(`[data-slot=${slot}]`, card).replaceChildren(...children);
  const hardware = hardwareOf(pick);

  fill("lead", works ? `Best image for ${hardware}` : `No image here can work on ${hardware}.${first ? " The closest:" : ""}`);
  findOne(".headline", card).hidden = !first;
  if (first) {
    fill("name", siteLink(imagePage(first, pick), first.cell));
    fill("verdict", ...(first.digest ? [element("span", { className: "tag" }, "published"), " "] : []), chip(first.verdict));
    const cuda = first.cuda === "cpu" ? "CPU only" : first.cuda && `CUDA ${first.cuda}`;
    fill("versions", [first.torch && `torch ${first.torch.split("+")[0]}`, cuda].filter(Boolean).join(" · "));
  }
  fill("reasons", ...(first ? reasonItems(first.verdict, ANSWERS, pick) : []));
  fill("remedies", ...remedyItems(remedies, pick));

  findOne(".command", card).hidden = !works;
  fill("note");
  if (works) {
    const { steps, note, link } = pick.gpu === "cpu" ? first.cpu_command : first.command;
    showSteps(findOne(".command code", card), steps);
    fill("note", note, ...(link ? [" ", element("a", { href: link[0], rel: "nofollow" }, link[1]), "."] : []));
  }
  const links = others.map((image) => siteLink(imagePage(image, pick), imageName(image), " ", chip(image.verdict)));
  fill("others", ...(links.length ? [element("span", { className: "muted" }, "Next best"), ...links] : []));
  return works ? `${first.cell}: ${first.verdict[0]}, ${first.verdict[1]}` : `No image can work on ${hardware}.`;
}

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
    const title = `${image.digest ? `Published as ${image.digest.slice(7, 19)}, on` : "On"} ${hardwareOf(pick)}`;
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

function startPicker(form) {
  const menus = form.elements;
  for (const [label, names] of ANSWERS.menu) menus.gpu.append(element("optgroup", { label }, ...names.map((name) => new Option(name))));
  menus.driver.append(...ANSWERS.drivers.slice(1).map((driver) => new Option(driver)));
  menus.gpu.value = form.dataset.start;
  const ofCell = findOne("#picked > script");
  const tables = ofCell && JSON.parse(ofCell.textContent);

  function show({ gpu, driver }, changed) {
    menus.driver.disabled = !gpu || gpu === "cpu";
    const pick = { gpu, driver: menus.driver.disabled ? "" : driver, sheet: sheetOf(gpu) };
    const summary = tables ? showCell(tables, pick) : showAnswer(pick);
    for (const part of findAll("[data-gpu]")) part.classList.toggle("picked", part.dataset.gpu === gpu);
    if (changed) announce(summary);
  }
  bind(form, show, pickerOption);
}
