const PROGRAM = "torchmatrix.pyz";

// Only Python is sure to be there, and it reads file: addresses too.
function fetchStep() {
  const address = new URL(PROGRAM, ROOT);
  address.username = address.password = "";
  const quoted = `'${address.href.replaceAll("'", "%27")}'`;
  return `python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' ${quoted} ${PROGRAM}`;
}

function stepElement(step, isLast) {
  const words = step.split(" ").flatMap((word) => [" ", element("span", {}, word)]);
  return element("span", { className: "step" }, ...words.slice(1), isLast ? "" : " && ");
}

function addFetchStep(code) {
  if (code.textContent.startsWith(`python3 ${PROGRAM} `)) code.prepend(stepElement(fetchStep(), false));
}

function showSteps(code, steps) {
  code.replaceChildren(...steps.map((step, index) => stepElement(step, index === steps.length - 1)));
  addFetchStep(code);
}

async function copy(button) {
  const code = findOne("code", button.parentElement);
  let copied = true;
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // Pages served over plain http have no clipboard API.
    getSelection().selectAllChildren(code);
    copied = document.execCommand("copy");
  }
  button.textContent = copied ? "Copied" : "Selected";
  announce(button.textContent);
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

function startCommands() {
  findAll(".command code").forEach(addFetchStep);
  for (const button of findAll("[data-copy]")) button.addEventListener("click", () => copy(button));
  const badge = findOne("[data-badge]");
  if (badge && location.protocol !== "file:") {
    const [name, page] = [badge.dataset.badge, location.origin + location.pathname];
    findOne("code", badge).textContent = `[![${name}](${new URL(`../badges/${name}.svg`, page)})](${page})`;
  }
}
