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
    showColumn(findOne("#grid thead .picked"));
    if (changed) announce(summary);
  }
  bind(form, show, pickerOption);
}
