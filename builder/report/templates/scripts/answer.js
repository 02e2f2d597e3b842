// The first screen's card: the best image for the picked GPU, and its command.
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
