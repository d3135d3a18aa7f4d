const slider = document.getElementById("slider");
const area = document.getElementById("slider-area");
const marker = document.createElementNS(area.namespaceURI, "circle");
marker.id = "marker";
marker.setAttribute("r", 5);
marker.setAttribute("fill", "#d1700f");
area.ownerSVGElement.append(marker);

const share = (part, whole) =>
  `${((100 * part) / whole).toFixed(1)}% (${part.toLocaleString("en")})`;

function show() {
  const accepted = curve.accepted[slider.value];
  const right = curve.right[slider.value];
  const rows = curve.accepted.at(-1);
  document.getElementById("threshold").textContent = curve.threshold[slider.value];
  document.getElementById("accepted").textContent = share(accepted, rows);
  document.getElementById("right").textContent = share(right, accepted);
  document.getElementById("review").textContent = share(rows - accepted, rows);
  // Both axes of the figure run from 0 to 1.
  const box = area.getBBox();
  marker.setAttribute("cx", box.x + (box.width * accepted) / rows);
  marker.setAttribute("cy", box.y + box.height * (1 - right / accepted));
}

slider.max = curve.accepted.length - 1;
slider.value = curve.start;
slider.addEventListener("input", show);
show();
