// Reads a GPU's name as builder/facts/gpus.py does, function for function. A test compares the two.
// A GPU is { name, model }, where `model` is the name without a variant such as Ti.

function parseGpu(written, spellings) {
  let text = written.toLowerCase().trim().split(/\s+/).join(" ");
  const bare = /^(?:sm|compute)[_ -]?(\d{1,2})(\d)[af]?$/.exec(text) ?? /^(\d{1,2})\.(\d)$/.exec(text);
  if (bare) return { name: `sm_${Number(bare[1])}${bare[2]}` };
  text = text.replace(/^\d{1,2} ?x ?/, "");
  if (/^[1-5]0[5-9]0(?!\d)/.test(text)) text = (text[0] === "1" ? "gtx " : "rtx ") + text;
  const [declared] = splitModel(text, spellings);
  if (declared && spellings.own.includes(declared.name)) return declared;
  return inCloudMachine(text, spellings) ?? onlyGpuIn(text, spellings);
}

function modelPattern(model, spellings) {
  const words = model.toLowerCase().split(" ").map(escaped);
  const isWorkstation = words[0] === "rtx" && /^a\d{4}$/.test(words.at(-1));
  const name = isWorkstation ? `(?:rtx[ _-]?)?${words.at(-1)}` : words.join("[ _-]?");
  return new RegExp(`(?<![a-z0-9])(?:tesla|nvidia|geforce)?${name}${spellings.variants}(?![a-z0-9])`);
}

function splitModel(written, spellings) {
  const text = written.replace(/rtx[ _-]?(\d000)[ _-]?(?:pro|blackwell)\b/g, "rtx pro $1");
  for (const model of [...spellings.models].sort((a, b) => b.length - a.length)) {
    const match = modelPattern(model, spellings).exec(text);
    if (!match) continue;
    const variants = (match[1].match(/ti|super|d|laptop/g) ?? []).map((word) => word[0].toUpperCase() + word.slice(1));
    const rest = `${text.slice(0, match.index)} ${text.slice(match.index + match[0].length)}`;
    return [{ name: [model, ...variants].join(" "), model }, rest];
  }
  return [undefined, text];
}

function inCloudMachine(text, spellings) {
  const aws = /^(?:ml\.)?(\w+)(?:\.(?:\d*xlarge|metal))?$/.exec(text);
  const google = /^(\w+-[a-z]+)(?:-\d+g?(?:-\w+)?)?$/.exec(text);
  const model = new Map(spellings.aws).get(aws?.[1]) ?? new Map(spellings.google).get(google?.[1]);
  return model && { name: model, model };
}

function onlyGpuIn(text, spellings) {
  const rented = (word) => word.length > 2 && inCloudMachine(word.replace(/^[(),]+|[(),]+$/g, ""), spellings);
  const named = text.split(" ").map(rented).filter(Boolean);
  const others = text.split(" ").filter((word) => !rented(word)).join(" ");
  const [gpu, rest] = splitModel(others, spellings);
  if (gpu) {
    if (isByChance(gpu, others, rest, spellings)) return undefined;
    named.push(gpu, splitModel(rest, spellings)[0] ?? gpu);
  }
  return new Set(named.map(({ name }) => name)).size === 1 ? named[0] : undefined;
}

function isByChance(gpu, text, rest, spellings) {
  const words = rest.match(/[a-z0-9]+/g) ?? [];
  if (new RegExp(spellings.otherMakers).test(words.join(" "))) return true;
  if (new RegExp(spellings.saysGpu).test(text.replaceAll("_", " "))) return false;
  if (!/^[A-Z]\d\d?\b/.test(gpu.name)) return false;
  const isShipped = spellings.models.includes(gpu.name) && !spellings.own.includes(gpu.name);
  return !(isShipped && words.every((word) => new RegExp(`^(?:${spellings.detail})$`).test(word)));
}
