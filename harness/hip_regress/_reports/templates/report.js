"use strict";
const filters = document.getElementById("filters");
const cases = [...document.querySelectorAll(".case")];
const words = new Map(cases.map((each) => [each, each.textContent.toLowerCase()]));

function applyFilters() {
  const { text, group, tag } = Object.fromEntries(new FormData(filters));
  const wanted = text.toLowerCase().split(/\s+/);
  const shown = new Set(
    cases
      .filter((each) => wanted.every((word) => words.get(each).includes(word)))
      .filter((each) => !group || each.id.startsWith(`${group}-`))
      .filter((each) => !tag || each.dataset.tags.split(" ").includes(tag))
      .map((each) => each.id),
  );
  for (const part of document.querySelectorAll("[data-id]")) part.hidden = !shown.has(part.dataset.id);
  filters.querySelector("output").value = `${shown.size} of ${cases.length} shown`;
}

function reveal(hash) {
  const linked = cases.find((each) => `#${each.id}` === hash.toUpperCase());
  if (!linked) return;
  if (linked.hidden) {
    filters.reset();
    applyFilters();
  }
  linked.open = true;
  linked.scrollIntoView();
}

filters.hidden = false;
filters.addEventListener("input", applyFilters);
filters.addEventListener("submit", (event) => event.preventDefault());
// A link to the ID that is already in the address changes no hash.
document.addEventListener("click", (event) => event.target.hash && reveal(event.target.hash));
addEventListener("hashchange", () => reveal(location.hash));
applyFilters();
reveal(location.hash);
