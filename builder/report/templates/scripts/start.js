document.addEventListener("DOMContentLoaded", () => {
  const [picker, filters, faults] = ["#picker", "#filters", "#fault-search"].map((selector) => findOne(selector));
  startCommands();
  if (picker) startPicker(picker);
  if (filters) startFilters(filters);
  if (faults) searchFaults(faults);
  carryState();
  startTables();
  startView();

  const search = filters ?? faults;
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || !search || event.ctrlKey || event.metaKey || event.target.matches("input, textarea")) return;
    event.preventDefault();
    search.elements.q.focus();
  });
});
