const NUMBER = /^[\d,.]+%?$/;

function compare(a, b) {
  const value = (text) => parseFloat(text.replaceAll(",", ""));
  return NUMBER.test(a) && NUMBER.test(b) ? value(a) - value(b) : a.localeCompare(b);
}

for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const falling = heading.ariaSort === "ascending";
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = falling ? "descending" : "ascending";
    const body = heading.closest("table").tBodies[0];
    const text = (row) => row.cells[heading.cellIndex].textContent;
    // Empty cells come last either way.
    const order = (a, b) => !text(a) - !text(b) || (falling ? -1 : 1) * compare(text(a), text(b));
    body.append(...[...body.rows].sort(order));
  });
}
