// Filters the log lines. Without it, the page still shows all of them.

const element = (id) => document.getElementById(id);

// A trace is shown or hidden as a whole, even where other services' lines came in between.
function groupTraces(rows) {
  const latest = new Map();
  for (const row of rows) {
    const above = row.node.classList.contains("more") && latest.get(row.service);
    row.group = above || [];
    row.group.push(row);
    if (row.isOutput) latest.set(row.service, row.group);
    else if (row.node.className === "gap") latest.delete(row.service);
  }
  return [...new Set(rows.map((row) => row.group))];
}

function setUpFilter(form) {
  const [search, service, errors, next] = ["search", "service", "errors", "next"].map(element);
  const rows = [...element("lines").querySelectorAll("p")].map((node) => ({
    node,
    service: node.children[1].textContent,
    text: node.children[2].textContent.toLowerCase(),
    isError: node.matches(".error"),
    isOutput: node.matches(".error, .line"),
  }));
  const groups = groupTraces(rows);
  const output = rows.filter((row) => row.isOutput);
  let shownErrors = [];
  let current = null;

  function apply() {
    const words = search.value.toLowerCase();
    for (const group of groups) {
      const [first] = group;
      const isOfService = !service.value || !first.service || first.service === service.value;
      const isMatch = group.some((row) => row.text.includes(words)) && (!errors.checked || group.some((row) => row.isError));
      // A match may be in a gap, so those stay in view.
      const isHidden = !isOfService || !(isMatch || first.node.className === "gap");
      for (const row of group) row.node.hidden = isHidden;
    }
    for (const group of element("lines").children) {
      group.style.setProperty("--rows", group.querySelectorAll("p:not([hidden])").length);
    }
    const shown = output.filter((row) => !row.node.hidden);
    shownErrors = shown.filter((row) => row.isError);
    next.disabled = shownErrors.length === 0;
    const share = shown.length < output.length ? `${shown.length} of ` : "";
    element("count").value = `${share}${output.length} line${output.length === 1 ? "" : "s"}`;
  }

  function showNextError() {
    current?.node.removeAttribute("aria-current");
    current = shownErrors[(shownErrors.indexOf(current) + 1) % shownErrors.length];
    current.node.setAttribute("aria-current", "true");
    current.node.scrollIntoView({ block: "center" });
  }

  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => event.preventDefault());
  next.addEventListener("click", showNextError);
  form.hidden = false;
  apply();
}

if (element("filter")) {
  setUpFilter(element("filter"));
}
