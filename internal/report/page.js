"use strict";
const search = document.querySelector("input[type=search]");
const firstRows = Number(document.body.dataset.rows);
search.hidden = false;

for (const section of document.querySelectorAll(".section")) {
  const rows = [...section.querySelector("tbody").rows];
  const more = section.querySelector(".more");
  const button = more.querySelector("button");
  let limit = firstRows;

  const update = () => {
    const query = search.value.trim().toLowerCase();
    let matches = 0;
    for (const row of rows) {
      const match = !query || row.textContent.toLowerCase().includes(query);
      row.hidden = !match || ++matches > limit;
    }
    more.hidden = !query && matches <= limit;
    button.hidden = matches <= limit;
    more.firstChild.textContent = matches ? `${Math.min(limit, matches)} of ${matches} rows` : "No row matches";
  };
  button.addEventListener("click", () => {
    limit *= 4;
    update();
  });
  search.addEventListener("input", () => {
    limit = firstRows;
    update();
  });
  update();
}
