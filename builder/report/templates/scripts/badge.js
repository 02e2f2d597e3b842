// A README needs the badge's whole address, which only a served page knows.
document.addEventListener("DOMContentLoaded", () => {
  const code = findOne("#badge-markdown code");
  if (!code || location.protocol === "file:") return;
  const page = location.origin + location.pathname;
  code.textContent = `[![torch releases](${new URL("badge.svg", page)})](${page})`;
});
